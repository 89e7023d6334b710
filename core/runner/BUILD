load("//tools/bazel:rules.bzl", "part")

part(
    name = "runner",
    users = ["cli"],
    deps = [
        "//core/case",
        "//core/host",
        "//core/judge",
        "//core/probe",
        "//core/timing",
    ],
)
