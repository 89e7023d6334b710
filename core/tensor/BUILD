load("//tools/bazel:rules.bzl", "part")

part(
    name = "tensor",
    users = [
        "host",
        "ops",
    ],
    deps = [
        "//core/base",
        "//core/include",
        "@toolchain//:jansson",
    ],
)
