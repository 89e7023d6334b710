load("//tools/bazel:rules.bzl", "embedded", "part")

TEMPLATES = glob(["*.in"])

[embedded(name = name) for name in TEMPLATES]

part(
    name = "scaffold",
    textual_hdrs = [name + ".inc" for name in TEMPLATES],
    users = ["cli"],
    deps = ["//core/base"],
)
