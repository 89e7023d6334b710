load("//tools/bazel:rules.bzl", "embedded", "part")

# One module, in which each file sees those before it.
genrule(
    name = "scripts",
    # do not sort
    srcs = [
        "data.js",
        "widgets.js",
        "sweeps.js",
        "sections.js",
        "page.js",
    ],
    outs = ["all.js"],
    cmd = "cat $(SRCS) >$@",
)

PAGE = [
    "all.js",
    "page.css",
    "page.html",
]

[embedded(name = name) for name in PAGE]

part(
    name = "report",
    textual_hdrs = [name + ".inc" for name in PAGE],
    users = ["cli"],
    deps = [
        "//core/analysis",
        "//core/case",
    ],
)
