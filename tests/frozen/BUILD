load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

# The headers of revision 1 and code that was written against them. They are never edited, so that
# every later release is held to them.
package(
    default_testonly = True,
    default_visibility = ["//tests:__pkg__"],
)

exports_files(["commands.txt"])

cc_library(
    name = "headers",
    hdrs = glob(["opmatch/*.h"]),
    includes = ["."],
)

cc_binary(
    name = "frozen.so",
    srcs = ["plugin.c"],
    linkshared = True,
    deps = [":headers"],
)

cc_binary(
    name = "program",
    srcs = [
        "program.c",
        "//core/dispatch:libopmatch.so",
    ],
    deps = [":headers"],
)
