"""The external repositories, all made from local files so that a build downloads nothing."""

def _forwarding(rules):
    return "".join(["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (rule, rule) for rule in rules])

def _stand_in_impl(ctx):
    ctx.file("BUILD")
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_stand_in = repository_rule(_stand_in_impl, attrs = {"files": attr.string_dict()})

# buildifier: disable=unnamed-macro
def offline_rules():
    """Stands in for the rule sets that Bazel's built-in tools would otherwise fetch."""
    cc_rules = ["cc_library", "cc_binary", "cc_test", "cc_toolchain", "cc_toolchain_suite"]
    _stand_in(name = "rules_cc", files = {"cc/BUILD": "", "cc/defs.bzl": _forwarding(cc_rules)})
    _stand_in(name = "rules_python", files = {
        "python/BUILD": "",
        "python/defs.bzl": _forwarding(["py_library", "py_binary", "py_test"]),
    })
    _stand_in(name = "bazel_skylib", files = {"bzl_library.bzl": "def bzl_library(**kwargs):\n    pass\n"})

def _toolchain_repository_impl(ctx):
    prefix = ctx.getenv("OPMATCH_TOOLCHAIN")
    if not prefix:
        fail("build with tools/run or tools/test, or `source tools/setup.sh` before calling bazel")
    ctx.template("BUILD", Label("//tools/bazel:toolchain.BUILD"), {"{prefix}": prefix})
    for name, path in {
        "glib": "include/glib-2.0",
        "glibconfig": "lib/glib-2.0/include",
        "include": "include",
        "protoc": "bin/protoc",
        "protoc-gen-c": "bin/protoc-gen-c",
    }.items():
        ctx.symlink(prefix + "/" + path, name)

toolchain_repository = repository_rule(
    _toolchain_repository_impl,
    doc = "The compiler and libraries of the environment that tools/setup.sh installs.",
)

def _cuda_repository_impl(ctx):
    home, headers, cudnn = [ctx.getenv("OPMATCH_" + name, "") for name in ["CUDA_HOME", "CUDA_HEADERS", "CUDNN_HEADERS"]]
    ctx.symlink(Label("//tools/bazel:cuda.BUILD"), "BUILD")
    version = int(ctx.getenv("OPMATCH_CUDA_VERSION", "0"))
    ctx.file("found.bzl", "CUDA_HOME = %r\nCUDA_VERSION = %d\nHAS_CUDNN = %r\n" % (home, version, bool(cudnn)))
    if home:
        ctx.symlink(headers, "include")
        runtimes = [ctx.path("%s/../%s/libcudart_static.a" % (headers, lib)) for lib in ["lib", "lib64"]]
        ctx.symlink(runtimes[0] if runtimes[0].exists else runtimes[1], "libcudart_static.a")

    # One by one, since their folder may be /usr/include.
    for header in ctx.path(cudnn).readdir() if cudnn else []:
        if header.basename.startswith("cudnn"):
            ctx.symlink(header, "cudnn/" + header.basename)

cuda_repository = repository_rule(
    _cuda_repository_impl,
    doc = "What tools/find-cuda.sh found of the user's CUDA toolkit and cuDNN; perhaps nothing.",
)
