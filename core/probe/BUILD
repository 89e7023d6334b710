load("//tools/bazel:rules.bzl", "part")

part(
    name = "probe",
    users = [
        "cli",
        "runner",
    ],
    deps = [
        "//core/case",
        "//core/results",
    ],
)
