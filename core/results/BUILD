load("//tools/bazel:rules.bzl", "part")

part(
    name = "results",
    users = [
        "cli",
        "dispatch",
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
