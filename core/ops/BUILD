load("//tools/bazel:rules.bzl", "part")

part(
    name = "ops",
    outsiders = [
        "plugins/cpu_ref",  # for its last resort
        "python",
    ],
    users = [
        "case",
        "definition",
    ],
    deps = [
        "//core/base",
        "//core/reference",
        "//core/tensor",
    ],
)
