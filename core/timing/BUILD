load("//tools/bazel:rules.bzl", "part")

part(
    name = "timing",
    users = [
        "runner",
        "analysis",
    ],
    deps = ["//core/base"],
)
