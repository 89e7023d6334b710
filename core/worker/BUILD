load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(
    name = "protocol",
    hdrs = ["protocol.h"],
    visibility = ["//core/proxy:__pkg__"],
    deps = ["//core/examiner:errand"],
)

cc_library(
    name = "loading",
    srcs = ["loading.c"],
    hdrs = ["loading.h"],
    linkopts = ["-ldl"],
    visibility = ["//core/dispatch:__pkg__"],
    deps = ["//core/include"],
)

# Links libc alone, so that it brings no library of its own into a backend's process.
cc_library(
    name = "serve",
    srcs = [
        "examiner.c",
        "examiner.h",
        "memory.c",
        "memory.h",
        "mirror.c",
        "mirror.h",
        "packing.c",
        "packing.h",
        "serve.c",
        "shield.c",
        "shield.h",
    ],
    hdrs = ["serve.h"],
    deps = [
        ":loading",
        ":protocol",
    ],
    alwayslink = True,
)

cc_binary(
    name = "worker",
    srcs = ["main.c"],
    visibility = ["//:__pkg__"],
    deps = [":serve"],
)

cc_binary(
    name = "sweeper",
    srcs = ["sweeper.c"],
    visibility = ["//:__pkg__"],
    deps = ["@toolchain//:glib"],
)

cc_binary(
    name = "worker.so",
    linkshared = True,
    visibility = ["//:__pkg__"],
    deps = [":serve"],
)
