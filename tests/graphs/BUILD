load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(
    name = "graphs",
    testonly = True,
    srcs = [
        "random_graph.c",
        "sampling.c",
    ],
    hdrs = [
        "random_graph.h",
        "sampling.h",
    ],
    visibility = ["//tests:__pkg__"],
    deps = ["//core/probe"],
)

cc_binary(
    name = "random_graphs",
    testonly = True,
    srcs = ["main.c"],
    visibility = ["//tests:__pkg__"],
    deps = [":graphs"],
)

exports_files(["blocks.suite"])
