load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "common",
    hdrs = glob(["*.h"]),
    visibility = [
        "//plugins:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//core/include"],
)

exports_files(["axes.h"])
