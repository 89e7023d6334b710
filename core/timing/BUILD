load("//tools/bazel:rules.bzl", "part")

part(
    name = "timing",
    users = [
        "runner",
        "views",
    ],
    deps = ["//core/base"],
)
