load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "idle",
    testonly = True,
    srcs = ["idle.c"],
)

cc_binary(
    name = "figures",
    testonly = True,
    srcs = ["figures.c"],
    deps = [
        "//core/analysis",
        "//core/dispatch",
    ],
)
