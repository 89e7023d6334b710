load("//tools/bazel:rules.bzl", "part")

part(
    name = "proxy",
    users = [
        "cli",
        "runner",
    ],
    deps = [
        "//core/ops",
        "//core/results",
        "//core/tensor",
        "//core/worker:protocol",
    ],
)
