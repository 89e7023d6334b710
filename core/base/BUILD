load("//tools/bazel:rules.bzl", "part")

part(
    name = "base",
    users = [
        "ops",
        "results",
        "scaffold",
        "tensor",
        "timing",
    ],
    deps = ["@toolchain//:glib"],
)
