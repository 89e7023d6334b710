load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "readers_test",
    srcs = [
        "readers_test.c",
        "targets.c",
        "targets.h",
    ],
    data = [
        "//:opmatch",
        "//tests/plugins:faulty.so",
    ],
    deps = [
        "//core/import",
        "//core/runner",
        "//tests/support",
    ],
)
