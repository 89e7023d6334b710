load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "plugin")

package(default_visibility = [
    "//core/examiner:__pkg__",
    "//plugins/cuda_native:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "emulator",
    srcs = [
        "block.cc",
        "fiber.cc",
        "fiber.h",
        "fragments.cc",
        "memory.cc",
    ],
    hdrs = [
        "block.h",
        "fragments.h",
        "memory.h",
        "platform.cuh",
    ],
    includes = ["."],
    linkopts = ["-lstdc++"],
    deps = ["//plugins/common"],
)

cc_library(
    name = "backend",
    srcs = ["plugin.cc"],
    deps = ["//plugins/cuda_native:for_the_host"],
    alwayslink = True,
)

plugin(
    name = "cuda_emulated",
    deps = [":backend"],
)
