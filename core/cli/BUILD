load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "opmatch",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//core/case",
        "//core/host",
        "//core/import",
        "//core/probe",
        "//core/record",
        "//core/report",
        "//core/runner",
        "//core/scaffold",
        "//core/views",
    ],
)
