load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:cuda.bzl", "emulated_kernels", "nvcc_object")
load("//tools/bazel:rules.bzl", "plugin")

cc_library(
    name = "errand",
    hdrs = ["errand.h"],
    visibility = ["//core/worker:__pkg__"],
    deps = ["//core/include"],
)

emulated_kernels(
    name = "for_the_host",
    srcs = ["kernels.cu"],
    hdrs = ["kernels.cuh"],
    visibility = ["//tests:__subpackages__"],
    deps = [":errand"],
)

[
    nvcc_object(
        name = source + ".o",
        src = source,
        hdrs = [
            "errand.h",
            "kernels.cuh",
            "//core/include:files",
            "//plugins/cuda_native:gpu/platform.cuh",
        ],
        oldest = 75,
        platform = "plugins/cuda_native/gpu",
    )
    for source in [
        "gpu.cu",
        "kernels.cu",
    ]
]

plugin(
    name = "examiner",
    srcs = [
        "gpu.cu.o",
        "kernels.cu.o",
    ],
    deps = ["@cuda//:runtime"],
)
