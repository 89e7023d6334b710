load("//tools/bazel:rules.bzl", "embedded", "part")

PAGE = [
    "page.css",
    "page.html",
    "page.js",
    "sweeps.js",
    "widgets.js",
]

[embedded(name = name) for name in PAGE]

part(
    name = "report",
    textual_hdrs = [name + ".inc" for name in PAGE],
    users = ["cli"],
    deps = [
        "//core/case",
        "//core/views",
    ],
)
