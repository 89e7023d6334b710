"""Compiling one CUDA source for GPUs, and for the emulator."""

load("@cuda//:found.bzl", "CUDA_HOME", "CUDA_VERSION")
load("@rules_cc//cc:defs.bzl", "cc_library")

def nvcc_object(name, src, hdrs, platform, oldest):
    """An object file with code for sm_80 and sm_90, and PTX for later chips.

    Args:
      name: the file's.
      src: one .cu file.
      hdrs: the project's headers that it includes.
      platform: the folder of platform.cuh.
      oldest: 75 to add code for sm_75, or else 80.
    """
    native.genrule(
        name = "compile_" + name,
        srcs = [src] + hdrs,
        outs = ["once_" + name],
        cmd = " ".join([
            "CUDA_VERSION=%d" % CUDA_VERSION,  # so that another toolkit in the same place rebuilds it
            "'%s/bin/nvcc' -ccbin $$(dirname $(CC))/x86_64-conda-linux-gnu-g++" % CUDA_HOME,
            "-std=c++20 -O3 -I. -Icore/include -I" + platform,
            "-gencode arch=compute_75,code=sm_75" if oldest == 75 else "",
            "-gencode 'arch=compute_80,code=[sm_80,sm_90,compute_80]'",
            "-Werror all-warnings -Xptxas -warn-spills,-warn-lmem-usage,-Werror",
            "-Xcompiler -fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics",
            "-c $(location %s) -o $@" % src,
        ]),
        toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
    )

    # No --config changes what nvcc is told, and a tool is built once for them all.
    native.genrule(
        name = "share_" + name,
        outs = [name],
        cmd = "cp $(location once_%s) $@" % name,
        tools = ["once_" + name],
    )

def emulated_kernels(name, srcs, deps = [], **kwargs):
    """A library of .cu files, compiled as C++ against plugins/cuda_emulated.

    Args:
      name: the library's.
      srcs: the .cu files of this package.
      deps: as for cc_library.
      **kwargs: passed to cc_library.
    """
    for src in srcs:
        native.genrule(
            name = "wrap_" + src,
            outs = [src + ".cc"],
            cmd = "echo '#include \"%s/%s\"' >$@" % (native.package_name(), src),
        )
    cc_library(
        name = name,
        srcs = [src + ".cc" for src in srcs],
        textual_hdrs = srcs,
        copts = ["-fno-strict-aliasing", "-fno-exceptions"] + select({
            "//tools/bazel:sanitized": ["-g1"],
            # For the emulator's own hooks: the sanitizer's library is not linked.
            "//conditions:default": ["-O2", "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"],
        }),
        deps = deps + ["//plugins/cuda_emulated:emulator"],
        **kwargs
    )
