load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:cuda.bzl", "emulated_kernels", "nvcc_object")
load("//tools/bazel:rules.bzl", "plugin")

package(default_visibility = [
    "//plugins/cuda_emulated:__pkg__",
    "//tests:__subpackages__",
])

exports_files(
    ["gpu/platform.cuh"],
    visibility = ["//core/examiner:__pkg__"],
)

KERNELS = glob(["*.cu"])

cc_library(
    name = "headers",
    hdrs = glob(["*.cuh"]),
    deps = ["//plugins/common"],
)

emulated_kernels(
    name = "for_the_host",
    srcs = KERNELS,
    deps = [":headers"],
)

[
    nvcc_object(
        name = source + ".o",
        src = source,
        hdrs = glob(["**/*.cuh"]) + [
            "//core/include:files",
            "//plugins/common:axes.h",
        ],
        oldest = 80 if "mma" in source else 75,
        platform = "plugins/cuda_native/gpu",
    )
    for source in KERNELS + ["gpu/plugin.cu"]
]

plugin(
    name = "cuda_native",
    srcs = [source + ".o" for source in KERNELS + ["gpu/plugin.cu"]],
    deps = ["@cuda//:runtime"],
)
