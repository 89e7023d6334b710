load("//tools/bazel:rules.bzl", "part")

part(
    name = "host",
    users = [
        "cli",
        "runner",
    ],
    deps = [
        "//core/results",
        "//core/tensor",
        "//core/worker:protocol",
    ],
)
