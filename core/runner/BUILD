load("//tools/bazel:rules.bzl", "part")

part(
    name = "runner",
    users = [
        "cli",
        "record",
    ],
    deps = [
        "//core/case",
        "//core/host",
        "//core/judge",
        "//core/probe",
        "//core/timing",
    ],
)
