load("@cuda//:found.bzl", "CUDA_HOME", "HAS_CUDNN")
load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "plugin")

# Plugins on a stand-in for the CUDA runtime; as many as the toolkit at hand allows.
filegroup(
    name = "plugins",
    testonly = True,
    srcs = (["copier.so"] if CUDA_HOME else []) + (["cudnn_on_cpu.so"] if HAS_CUDNN else []),
    visibility = ["//tests:__pkg__"],
)

cc_library(
    name = "runtime",
    testonly = True,
    srcs = ["runtime.c"],
    hdrs = ["runtime.h"],
    linkopts = ["-lpthread"],
    tags = ["manual"],
    deps = ["@cuda//:headers"],
    alwayslink = True,
)

plugin(
    name = "copier",
    testonly = True,
    srcs = ["copier.c"],
    tags = ["manual"],
    deps = [":runtime"],
)

plugin(
    name = "cudnn_on_cpu",
    testonly = True,
    srcs = ["calls.c"],
    linkopts = ["-Wl,--wrap=load_libraries"],
    tags = ["manual"],
    deps = [
        ":runtime",
        "//plugins/cudnn:sources",
    ],
)
