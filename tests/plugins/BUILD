load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "faulty",
    testonly = True,
    srcs = [
        "attention_faults.c",
        "attention_faults.h",
        "cheats.c",
        "cheats.h",
        "code_faults.c",
        "code_faults.h",
        "device.c",
        "device.h",
        "faults.c",
        "faulty.c",
        "faulty.h",
        "op_faults.c",
        "op_faults.h",
        "operands.h",
        "shape_faults.c",
        "shape_faults.h",
        "tamper.c",
        "tamper.h",
    ],
    linkopts = [
        "-ldl",
        "-lpthread",
    ],
)

plugin(
    name = "packer",
    testonly = True,
    srcs = [
        "device.c",
        "device.h",
        "packer.c",
    ],
)

plugin(
    name = "no_plugin",
    testonly = True,
    srcs = ["no_plugin.c"],
)

plugin(
    name = "unusual",
    testonly = True,
    srcs = [
        "faulty.h",
        "operands.h",
        "unusual.c",
    ],
)

plugin(
    name = "examiner",
    testonly = True,
    srcs = [
        "device.h",
        "examiner.cc",
    ],
    deps = ["//core/examiner:for_the_host"],
)
