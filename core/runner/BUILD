load("//tools/bazel:rules.bzl", "part")

part(
    name = "runner",
    users = [
        "cli",
        "driver",
        "record",
    ],
    deps = [
        "//core/case",
        "//core/judge",
        "//core/probe",
        "//core/proxy",
        "//core/timing",
    ],
)
