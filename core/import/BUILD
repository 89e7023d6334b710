load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "part")

genrule(
    name = "generate",
    srcs = ["onnx.proto"],
    outs = [
        "onnx.pb-c.c",
        "onnx.pb-c.h",
    ],
    cmd = "$(execpath @toolchain//:protoc) --plugin=$(execpath @toolchain//:protoc-gen-c) --c_out=$(BINDIR) $<",
    tools = [
        "@toolchain//:protoc",
        "@toolchain//:protoc-gen-c",
    ],
)

cc_library(
    name = "messages",
    srcs = ["onnx.pb-c.c"],
    hdrs = ["onnx.pb-c.h"],
    deps = ["@toolchain//:protobuf-c"],
)

part(
    name = "import",
    users = ["cli"],
    deps = [
        ":messages",
        "//core/case",
        "@toolchain//:jansson",
    ],
)
