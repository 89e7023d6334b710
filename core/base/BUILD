load("//tools/bazel:rules.bzl", "part")

part(
    name = "base",
    users = [
        "ops",
        "results",
        "tensor",
        "timing",
    ],
    deps = ["@toolchain//:glib"],
)
