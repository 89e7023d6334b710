load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tools/bazel:rules.bzl", "plugin")

plugin(
    name = "mutants",
    testonly = True,
    srcs = glob(["mutant*"]),
)

plugin(
    name = "serial",
    testonly = True,
    srcs = glob(["mutant*"]),
    local_defines = ["SERIAL"],
)

cc_library(
    name = "rules",
    testonly = True,
    srcs = ["rules.c"],
    hdrs = ["rules.h"],
    linkopts = ["-ldl"],
    deps = ["//core/probe"],
)

[
    cc_test(
        name = name + "_test",
        size = "large",
        srcs = [name + "_test.c"],
        data = ["//:opmatch"] + data,
        # Scores are the same under the sanitizers, and take minutes there.
        tags = ["unsanitized"],
        deps = [
            ":rules",
            "//tests/support",
        ],
    )
    for name, data in {
        "generated": [
            "generated.suite",
            "library.suite",
            ":mutants.so",
        ],
        "zoo": [
            "generated.suite",
            ":serial.so",
            "//tests/plugins:faulty.so",
            "//tests/plugins:unusual.so",
        ],
    }.items()
]
