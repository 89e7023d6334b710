load("//tools/bazel:rules.bzl", "part")

part(
    name = "declarations",
    users = [
        "reference",
        "results",
    ],
    deps = [
        "//core/base",
        "//core/include",
    ],
)
