load("//tools/bazel:rules.bzl", "part")

part(
    name = "tensor",
    users = [
        "proxy",
        "ops",
    ],
    deps = [
        "//core/base",
        "//core/include",
        "@toolchain//:jansson",
    ],
)
