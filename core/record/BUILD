load("//tools/bazel:rules.bzl", "part")

part(
    name = "record",
    users = ["cli"],
    deps = [
        "//core/runner",
        "//core/views",
    ],
)
