load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_binary(
    name = "libopmatch.so",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    additional_linker_inputs = ["exports.map"],
    linkopts = [
        "-lpthread",
        "-Wl,--no-undefined",
        "-Wl,-soname,libopmatch.so",
        "-Wl,--version-script=$(location exports.map)",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "//core/case",
        "//core/results",
        "//core/worker:loading",
    ],
)

# What a program depends on to use opmatch/dispatch.h.
cc_library(
    name = "dispatch",
    srcs = [":libopmatch.so"],
    visibility = ["//visibility:public"],
    deps = ["//core/include"],
)
