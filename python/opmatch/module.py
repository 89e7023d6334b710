"""The worker of a backend that is a Python file."""

from __future__ import annotations

import ast
import ctypes
import hashlib
import platform
import re
import sys
from pathlib import Path

from . import abi, registry
from .home import HOME
from .tensor import DLPACK_CUDA, Unsupported
from .worker import Failure, Worker, library

LIBRARIES = {"numpy": "NumPy", "torch": "PyTorch", "triton": "Triton", "cupy": "CuPy"}


def open_gpu(number: int, report: abi.Backend) -> None:
    """Borrows the memory and the clock that the CUDA plugins have."""
    path = HOME / "cuda_device.so"
    if not path.exists():
        raise Unsupported("device=cuda needs an opmatch that was built with the CUDA toolkit")
    why = ctypes.create_string_buffer(abi.MESSAGE_SIZE)
    option = abi.Option(b"gpu", str(number).encode())
    if abi.Open(("om_open_cuda_device", ctypes.CDLL(str(path))))(option, 1, report, why) != abi.OK:
        raise Unsupported(why.value.decode())


def digest_of_sources() -> str | None:
    """Part of the version, so that results from before and after an edit are not mixed."""
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}
    homes = [files.get(each.function.__module__) for each in registry.algorithms]
    folders = {Path(file).parent for file in [*homes, *registry.loaded] if file}
    # A kernel may lie in any module beside the decorated ones.
    beside = {
        Path(file)
        for file in files.values()
        if isinstance(file, str) and folders & set(Path(file).parents)
    }
    own = {it for it in beside if it.is_file() and not {Path(sys.prefix), HOME} & set(it.parents)}
    sources = [file.read_bytes() for file in sorted(own | set(registry.loaded))]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8] if sources else None


def version_of(backend: registry.Backend) -> str:
    digest = digest_of_sources()
    loaded = [(name, sys.modules.get(module)) for module, name in LIBRARIES.items()]
    libraries = [f"{name} {module.__version__}" for name, module in loaded if module]
    parts = [digest and f"source {digest}", backend.version or ", ".join(libraries)]
    return ", ".join([*filter(None, parts), f"Python {platform.python_version()}"])


def summary_of(file: Path) -> str:
    try:
        return (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]
    except (SyntaxError, ValueError):  # `open` will report it
        return ""


class ModuleWorker(Worker):
    def __init__(self, file: Path) -> None:
        super().__init__(file.stem, summary_of(file), registry.algorithms)
        self.file = file.resolve()

    def load(self, backend: registry.Backend, report: abi.Backend) -> None:
        backend.options.pop("python", None)
        device = re.fullmatch(r"cpu|cuda(?::(\d+))?", backend.options.pop("device", "cpu").lower())
        if not device:
            raise Failure("device= takes cpu, cuda or cuda:N")
        if device[0] != "cpu":
            backend.gpu = int(device[1] or 0)
            open_gpu(backend.gpu, report)
            self.device = (DLPACK_CUDA, backend.gpu)
        if HOME.parent in self.file.parents:
            registry.run_file(self.file, "opmatch_backend")
        else:
            backend.load(self.file)
        for opener in registry.openers:
            opener(backend)
        if backend.options:
            raise Failure(f"it has no option '{next(iter(backend.options))}'")
        if not registry.algorithms:
            raise Failure("no function has @opmatch.algorithm(...) above it")
        backend.version = version_of(backend)


def serve(file: Path) -> None:
    library().om_worker_attach()
    worker = ModuleWorker(file)
    library().om_worker_serve(ctypes.byref(worker.plugin), None, ctypes.byref(worker.interpreter))
