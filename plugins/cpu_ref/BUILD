load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "plugin")

INSTRUCTION_SETS = [
    "x86-64",
    "x86-64-v3",
    "x86-64-v4",
]

[
    cc_library(
        name = "loops_for_" + name,
        srcs = ["vectors/loops.c"] + glob(["vectors/*.h"]),
        copts = [
            "-march=" + name,
            "-ffp-contract=fast",
        ],
        deps = [
            "//core/include",
            "@toolchain//:sleef",
        ],
    )
    for name in INSTRUCTION_SETS
]

cc_library(
    name = "vectors",
    srcs = ["vectors/choice.c"],
    hdrs = ["vectors/vectors.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//core/include"] + [":loops_for_" + name for name in INSTRUCTION_SETS],
)

plugin(
    name = "cpu_ref",
    srcs = glob(
        [
            "**/*.c",
            "**/*.h",
        ],
        exclude = ["vectors/*"],
    ),
    copts = [
        "-fopenmp",
        "-ffp-contract=fast",
    ],
    linkopts = ["-fopenmp"],
    deps = [
        ":vectors",
        "//core/graph",
        "//core/ops",
        "//plugins/common",
        "@toolchain//:openblas",
    ],
)
