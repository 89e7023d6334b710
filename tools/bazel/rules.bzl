"""Macros for the kinds of thing that the project builds."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

def part(name, users, deps = [], outsiders = [], **kwargs):
    """One part of the core: every C file of the package, visible to the parts above it.

    Args:
      name: the package's name.
      users: the packages under core/ that may use it. Tests always may.
      deps: as for cc_library.
      outsiders: the packages outside core/ that may use it too.
      **kwargs: passed to cc_library.
    """
    cc_library(
        name = name,
        srcs = native.glob(["*.c"], exclude = ["main.c"]),
        hdrs = native.glob(["*.h"]),
        deps = deps,
        visibility = ["//core/%s:__pkg__" % user for user in users] +
                     ["//%s:__pkg__" % user for user in outsiders] + ["//tests:__subpackages__"],
        **kwargs
    )

def plugin(name, deps = [], linkopts = [], **kwargs):
    """A backend, NAME.so, built on the public headers.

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

def _relocated(ctx):
    copies = []
    for file in ctx.files.srcs:
        copy = ctx.actions.declare_file(ctx.attr.folder + file.short_path.removeprefix(file.owner.package))
        ctx.actions.run_shell(inputs = [file], outputs = [copy], command = "cp $1 $2", arguments = [file.path, copy.path])
        copies.append(copy)
    return DefaultInfo(files = depset(copies))

relocated = rule(
    doc = "Copies files into a folder, each with the path that it has in its own package.",
    implementation = _relocated,
    attrs = {"folder": attr.string(), "srcs": attr.label_list(allow_files = True)},
)

def staged(name, files, folders):
    """Copies files into the layout of an install.

    Args:
      name: the target that holds them all.
      files: each file's path in the install, and the label that builds it.
      folders: each folder's path in the install, and the label of the files that go in it.
    """
    for path, label in files.items():
        native.genrule(
            name = "stage_" + path.replace("/", "_"),
            srcs = [label],
            outs = [path],
            cmd = "cp $< $@",
        )
    for path, label in folders.items():
        relocated(name = "stage_" + path, folder = path, srcs = [label])
    native.filegroup(
        name = name,
        srcs = files.keys() + ["stage_" + path for path in folders],
        visibility = ["//visibility:public"],
    )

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
