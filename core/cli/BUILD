load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "opmatch",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//core/analysis",
        "//core/case",
        "//core/driver",
        "//core/import",
        "//core/probe",
        "//core/proxy",
        "//core/record",
        "//core/report",
        "//core/runner",
        "//core/scaffold",
    ],
)
