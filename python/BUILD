load("@cuda//:found.bzl", "CUDA_HOME")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "cuda_device",
    srcs = ["cuda_device.c"],
    deps = ["@cuda//:runtime"],
)

cc_binary(
    name = "describe_catalogue",
    srcs = ["describe_catalogue.c"],
    deps = ["//core/ops"],
)

# As a tool, the program would have the core compiled a second time.
genrule(
    name = "catalogue",
    srcs = [":describe_catalogue"],
    outs = ["opmatch/catalogue.json"],
    cmd = "$< >$@",
)

exports_files(glob(["entries/*.py"]))

# What an install has under lib/opmatch/python.
filegroup(
    name = "package",
    srcs = glob(
        [
            "**/*.py",
            "opmatch/*.typed",
        ],
        exclude = ["entries/*"],
    ) + [":catalogue"] + ([":cuda_device.so"] if CUDA_HOME else []),
    visibility = ["//:__pkg__"],
)
