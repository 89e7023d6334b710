load("//tools/bazel:rules.bzl", "part")

part(
    name = "base",
    users = [
        "declarations",
        "ops",
        "results",
        "scaffold",
        "tensor",
        "timing",
    ],
    deps = ["@toolchain//:glib"],
)
