load("//tools/bazel:rules.bzl", "part")

part(
    name = "views",
    users = ["cli"],
    deps = [
        "//core/results",
        "//core/timing",
    ],
)
