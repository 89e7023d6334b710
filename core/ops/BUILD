load("//tools/bazel:rules.bzl", "part")

part(
    name = "ops",
    users = ["case"],
    deps = [
        "//core/base",
        "//core/tensor",
    ],
)
