load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "cuda_device",
    srcs = ["cuda_device.c"],
    deps = ["@cuda//:runtime"],
)

exports_files(glob(["**/*.py"]))
