load("//tools/bazel:rules.bzl", "part")

part(
    name = "results",
    users = [
        "cli",
        "dispatch",
        "probe",
        "proxy",
        "analysis",
    ],
    deps = [
        "//core/base",
        "//core/declarations",
        "@toolchain//:jansson",
    ],
)
