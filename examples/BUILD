load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "dispatch",
    srcs = ["dispatch.c"],
    visibility = ["//tests:__pkg__"],
    deps = ["//core/dispatch"],
)
