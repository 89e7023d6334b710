load("//tools/bazel:rules.bzl", "part")

part(
    name = "views",
    users = [
        "cli",
        "report",
    ],
    deps = [
        "//core/results",
        "//core/timing",
    ],
)
