load("//tools/bazel:rules.bzl", "part")

part(
    name = "results",
    users = [
        "cli",
        "probe",
        "host",
        "views",
    ],
    deps = [
        "//core/base",
        "//core/include",
        "@toolchain//:jansson",
    ],
)
