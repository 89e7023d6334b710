load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    hdrs = glob([
        "include/*.h",
        "include/*.hpp",
        "include/crt/*",
        "include/nv/**",
    ]),
    includes = ["include"],
)

# Linked in, so that a GPU host needs only a driver.
cc_library(
    name = "runtime",
    srcs = glob(["libcudart_static.a"]),
    linkopts = [
        "-ldl",
        "-lrt",
        "-lpthread",
        "-Wl,--exclude-libs,libcudart_static.a",
    ],
    deps = [":headers"],
)

# The plugin looks for the library itself, when it is opened.
cc_library(
    name = "cudnn_headers",
    hdrs = glob(["cudnn/*.h"]),
    includes = ["cudnn"],
    deps = [":headers"],
)

# From CUDA 13 on, these have a folder of their own.
cc_library(
    name = "cccl",
    hdrs = glob([
        "include/cccl/cuda/**",
        "include/cccl/nv/**",
        "include/cuda/**",
    ]),
    includes = ["include/cccl"],
    deps = [":headers"],
)
