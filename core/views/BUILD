load("//tools/bazel:rules.bzl", "part")

part(
    name = "views",
    users = [
        "cli",
        "record",
        "report",
    ],
    deps = [
        "//core/results",
        "//core/timing",
    ],
)
