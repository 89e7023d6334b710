load("//tools/bazel:rules.bzl", "part")

part(
    name = "case",
    users = [
        "cli",
        "judge",
        "probe",
        "runner",
    ],
    deps = ["//core/ops"],
)
