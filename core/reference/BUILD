load("//tools/bazel:rules.bzl", "part")

part(
    name = "reference",
    linkopts = ["-lpthread"],
    users = ["ops"],
    deps = ["//core/declarations"],
)
