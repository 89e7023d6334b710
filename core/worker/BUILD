load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(
    name = "protocol",
    hdrs = ["protocol.h"],
    visibility = ["//core/host:__pkg__"],
    deps = ["//core/include"],
)

# Links libc alone, so that it brings no library of its own into a backend's process.
cc_library(
    name = "serve",
    srcs = [
        "memory.c",
        "memory.h",
        "serve.c",
    ],
    hdrs = ["serve.h"],
    deps = [":protocol"],
)

cc_binary(
    name = "worker",
    srcs = ["main.c"],
    linkopts = ["-ldl"],
    visibility = ["//:__pkg__"],
    deps = [":serve"],
)
