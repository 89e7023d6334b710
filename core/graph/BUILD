load("//tools/bazel:rules.bzl", "part")

part(
    name = "graph",
    outsiders = ["plugins/cpu_ref"],  # for its last resort
    users = ["definition"],
    deps = [
        "//core/reference",
    ],
)
