load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@rules_cc//cc:defs.bzl", "cc_library", "cc_toolchain")

package(default_visibility = ["//visibility:public"])

PREFIX = "{prefix}"

exports_files([
    "protoc",
    "protoc-gen-c",
])

cc_toolchain_config(
    name = "config",
    abi_libc_version = "local",
    abi_version = "local",
    compiler = "gcc",
    cpu = "k8",
    # Not all of PREFIX: Bazel's own tree is under it, and changes to headers in these go unnoticed.
    cxx_builtin_include_directories = [
        PREFIX + "/include",
        PREFIX + "/lib",
        PREFIX + "/x86_64-conda-linux-gnu",
    ],
    host_system_name = "local",
    link_flags = [
        "-L" + PREFIX + "/lib",
        "-Wl,-rpath," + PREFIX + "/lib",
        "-Wl,-rpath-link," + PREFIX + "/lib",
        "-Wl,--enable-new-dtags",  # a RUNPATH, unlike an RPATH, gives way to a backend's libs=DIR
        "-Wl,--as-needed",
    ],
    link_libs = ["-lm"],
    target_libc = "local",
    target_system_name = "local",
    tool_paths = {
        tool: PREFIX + "/bin/x86_64-conda-linux-gnu-" + tool
        for tool in "ar cpp gcc gcov ld llvm-cov nm objcopy objdump strip".split(" ")
    },
    toolchain_identifier = "conda",
)

filegroup(name = "nothing")

cc_toolchain(
    name = "cc",
    all_files = ":nothing",
    compiler_files = ":nothing",
    dwp_files = ":nothing",
    linker_files = ":nothing",
    objcopy_files = ":nothing",
    strip_files = ":nothing",
    toolchain_config = ":config",
)

toolchain(
    name = "gcc",
    toolchain = ":cc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

cc_library(
    name = "glib",
    hdrs = glob([
        "glib/*.h",
        "glib/glib/**/*.h",
        "glibconfig/*.h",
    ]),
    includes = [
        "glib",
        "glibconfig",
    ],
    linkopts = ["-lglib-2.0"],
)

[
    cc_library(
        name = name,
        hdrs = glob(["include/" + pattern for pattern in headers]),
        includes = ["include"],
        linkopts = ["-l" + name],
    )
    for name, headers in {
        "dnnl": ["oneapi/dnnl/*.h"],
        "jansson": ["jansson*.h"],
        "openblas": [
            "cblas.h",
            "openblas_config.h",
        ],
        "protobuf-c": ["protobuf-c/*.h"],
        "sleef": ["sleef.h"],
    }.items()
]

cc_library(
    name = "cute",
    hdrs = glob([
        "include/cute/**",
        "include/cutlass/**",
    ]),
    includes = ["include"],
)
