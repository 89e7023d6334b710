load("//tools/bazel:rules.bzl", "part")

part(
    name = "analysis",
    users = [
        "cli",
        "driver",
        "record",
        "report",
    ],
    deps = [
        "//core/results",
        "//core/timing",
    ],
)
