load("//tools/bazel:rules.bzl", "part")

part(
    name = "ops",
    users = [
        "case",
        "host",
    ],
    deps = [
        "//core/base",
        "//core/tensor",
    ],
)
