load("//tools/bazel:rules.bzl", "part")

part(
    name = "reference",
    linkopts = ["-lpthread"],
    users = [
        "graph",
        "ops",
    ],
    deps = ["//core/declarations"],
)
