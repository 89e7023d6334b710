load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "faulty",
    testonly = True,
    srcs = [
        "device.c",
        "faults.c",
        "faulty.c",
        "faulty.h",
        "op_faults.c",
        "op_faults.h",
        "operands.h",
    ],
    linkopts = ["-ldl"],
)

plugin(
    name = "no_plugin",
    testonly = True,
    srcs = ["no_plugin.c"],
)
