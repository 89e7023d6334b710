load("//tools/bazel:rules.bzl", "part")

part(
    name = "proxy",
    users = [
        "cli",
        "runner",
    ],
    deps = [
        "//core/definition",
        "//core/results",
        "//core/tensor",
        "//core/worker:protocol",
    ],
)
