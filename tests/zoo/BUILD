load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "zoo_test",
    size = "large",
    srcs = [
        "rules.c",
        "rules.h",
        "zoo_test.c",
    ],
    data = [
        "//:opmatch",
        "//tests/plugins:faulty.so",
        "//tests/plugins:unusual.so",
    ],
    linkopts = ["-ldl"],
    # Scores are the same under the sanitizers, and take minutes there.
    tags = ["unsanitized"],
    deps = [
        "//core/probe",
        "//tests/support",
    ],
)
