load("@cuda//:found.bzl", "CUDA_HOME", "HAS_CUDNN")
load("//tools/bazel:rules.bzl", "staged")

exports_files([
    "docs/declarations.md",
    "docs/ops.md",
    "tools/op-reference",
])

PLUGINS = [
    "cpu_ref",
    "cuda_emulated",
    "onednn",
] + (["cuda_native"] if CUDA_HOME else []) + (["cudnn"] if HAS_CUDNN else [])

# The program finds its worker, plugins and suites by their places relative to itself.
staged(
    name = "opmatch",
    files = {
        "bin/opmatch": "//core/cli:opmatch",
        "lib/libopmatch.so": "//core/dispatch:libopmatch.so",
        "lib/opmatch/candidate.py": "//python:entries/candidate.py",
        "lib/opmatch/plugins/python.py": "//python:entries/any_module.py",
        "lib/opmatch/plugins/torch.py": "//python:entries/pytorch.py",
        "lib/opmatch/python/worker.so": "//core/worker:worker.so",
        "lib/opmatch/sweeper": "//core/worker:sweeper",
        "lib/opmatch/worker": "//core/worker",
    } | {
        "lib/opmatch/plugins/%s.so" % name: "//plugins/%s:%s.so" % (name, name)
        for name in PLUGINS
    } | ({
        "lib/opmatch/examiner.so": "//core/examiner:examiner.so",
    } if CUDA_HOME else {}) | {
        "share/opmatch/" + suite: suite
        for suite in glob(["suites/*.suite"])
    },
    folders = {
        "include": "//core/include:files",
        "lib/opmatch/python": "//python:package",
    },
)
