load("//tools/bazel:rules.bzl", "part")

part(
    name = "case",
    users = [
        "cli",
        "dispatch",
        "import",
        "judge",
        "report",
        "probe",
        "runner",
    ],
    deps = [
        "//core/definition",
        "//core/ops",
    ],
)
