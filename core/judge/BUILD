load("//tools/bazel:rules.bzl", "part")

part(
    name = "judge",
    users = ["runner"],
    deps = ["//core/case"],
)
