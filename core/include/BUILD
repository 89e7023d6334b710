load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "include",
    hdrs = glob(["opmatch/*.h"]),
    includes = ["."],
    visibility = ["//visibility:public"],
)

filegroup(
    name = "files",
    srcs = glob(["opmatch/*.h"]),
    visibility = ["//visibility:public"],
)
