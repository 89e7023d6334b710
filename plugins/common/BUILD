load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = [
    "//plugins:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "common",
    hdrs = [
        "axes.h",
        "team.h",
    ],
    deps = ["//core/include"],
)

cc_library(
    name = "fusion",
    srcs = [
        "fusion.c",
        "views.c",
        "views.h",
    ],
    hdrs = ["fusion.h"],
    deps = [":common"],
)

exports_files(["axes.h"])
