"""Macros for the kinds of thing that the project builds."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

def part(name, users, deps = [], **kwargs):
    """One part of the core: every C file of the package, visible to the parts above it.

    Args:
      name: the package's name.
      users: the packages under core/ that may use it. Tests always may.
      deps: as for cc_library.
      **kwargs: passed to cc_library.
    """
    cc_library(
        name = name,
        srcs = native.glob(["*.c"], exclude = ["main.c"]),
        hdrs = native.glob(["*.h"]),
        deps = deps,
        visibility = ["//core/%s:__pkg__" % user for user in users] + ["//tests:__subpackages__"],
        **kwargs
    )

def plugin(name, deps = [], linkopts = [], **kwargs):
    """A backend, NAME.so, which sees nothing of the core but its public headers.

    Args:
      name: the plugin's name.
      deps: the libraries that it wraps.
      linkopts: as for cc_binary.
      **kwargs: passed to cc_binary.
    """
    cc_binary(
        name = name + ".so",
        deps = deps + ["//core/include"],
        linkopts = linkopts + ["-Wl,--no-undefined"],
        linkshared = True,
        visibility = ["//visibility:public"],
        **kwargs
    )

def staged(name, files):
    """Copies files into the layout of an install.

    Args:
      name: the target that holds them all.
      files: each file's path in the install, and the label that builds it.
    """
    for path, label in files.items():
        native.genrule(
            name = "stage_" + path.replace("/", "_"),
            srcs = [label],
            outs = [path],
            cmd = "cp $< $@",
        )
    native.filegroup(name = name, srcs = files.keys(), visibility = ["//visibility:public"])

def embedded(name):
    """Makes NAME.inc, which lists a file's bytes and a zero, to initialise an array of unsigned char.

    Args:
      name: the file's.
    """
    native.genrule(
        name = "embed_" + name,
        srcs = [name],
        outs = [name + ".inc"],
        cmd = "(od -An -v -tu1 -w1 $< | tr '\\n' , && echo 0) >$@",
    )
