load("//tools/bazel:rules.bzl", "part")

part(
    name = "driver",
    users = ["cli"],
    deps = [
        "//core/analysis",
        "//core/runner",
    ],
)
