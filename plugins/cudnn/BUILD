load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "embedded", "plugin")

embedded(name = "h100.json")

# All but the CUDA runtime, for which a test can then stand in.
cc_library(
    name = "sources",
    srcs = glob(["*.c"]) + ["h100.json.inc"],
    hdrs = glob(["*.h"]),
    linkopts = [
        "-ldl",
        "-lpthread",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//plugins/common",
        "//plugins/common:fusion",
        "@cuda//:cudnn_headers",
    ],
    alwayslink = True,
)

plugin(
    name = "cudnn",
    deps = [
        ":sources",
        "@cuda//:runtime",
    ],
)
