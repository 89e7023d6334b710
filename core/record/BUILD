load("//tools/bazel:rules.bzl", "part")

part(
    name = "record",
    users = ["cli"],
    deps = [
        "//core/analysis",
        "//core/runner",
    ],
)
