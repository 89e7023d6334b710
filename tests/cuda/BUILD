load("@cuda//:found.bzl", "CUDA_HOME", "HAS_CUDNN")
load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tools/bazel:rules.bzl", "plugin")

# As many of these as the toolkit at hand allows.
filegroup(
    name = "plugins",
    testonly = True,
    srcs = (["copier.so"] if CUDA_HOME else []) + ([
        "cudnn_on_cpu.so",
        "cudnn_graphs_on_cpu.so",
    ] if HAS_CUDNN else []),
    visibility = ["//tests:__pkg__"],
)

filegroup(
    name = "for_the_emulator",
    testonly = True,
    srcs = ["seeded.so"] + (["cute_tables"] if CUDA_HOME else []),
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

[
    plugin(
        name = name,
        testonly = True,
        srcs = sources,
        linkopts = ["-Wl,--wrap=load_libraries"],
        tags = ["manual"],
        deps = [
            ":runtime",
            "//plugins/cudnn:sources",
        ],
    )
    for name, sources in [
        (
            "cudnn_on_cpu",
            [
                "calls.c",
                "lt.c",
                "lt.h",
            ],
        ),
        (
            "cudnn_graphs_on_cpu",
            ["graphs.c"],
        ),
    ]
]

plugin(
    name = "seeded",
    testonly = True,
    srcs = ["seeded.cc"],
    linkopts = ["-Wl,--wrap=_ZN8emulator" + symbol for symbol in [
        "10meet_blockENS_5PlaceE",
        "9meet_warpENS_5PlaceEPFviPKPvES1_",
        "13finish_copiesEi",
        "12shared_arrayEPKcm",
    ]],
    deps = ["//plugins/cuda_emulated:backend"],
)

cc_binary(
    name = "cute_tables",
    testonly = True,
    srcs = ["cute_tables.cc"],
    copts = ["-O0"],
    tags = ["manual"],
    deps = [
        "//plugins/cuda_emulated:emulator",
        "@cuda//:cccl",
        "@toolchain//:cute",
    ],
)
