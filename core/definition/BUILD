load("//tools/bazel:rules.bzl", "embedded", "part")

TEXTS = glob(["*.ops"])

[embedded(name = name) for name in TEXTS]

part(
    name = "definition",
    textual_hdrs = [name + ".inc" for name in TEXTS],
    users = [
        "case",
        "proxy",
    ],
    deps = [
        "//core/graph",
        "//core/ops",
    ],
)
