"""The worker of a backend that is a Python file."""

from __future__ import annotations

import ast
import ctypes
import hashlib
import itertools
import os
import platform
import re
import sys
from pathlib import Path
from typing import Any, Callable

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


def summary_of(file: Path) -> str:
    try:
        return (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]
    except (SyntaxError, ValueError):  # `open` will report it
        return ""


class ModuleWorker(Worker):
    def __init__(self, file: Path) -> None:
        super().__init__(file.stem, summary_of(file), [])
        self.file = file.resolve()
        self.is_shipped = HOME.parent in self.file.parents

    def was_imported_for_it(self, function: Callable[..., Any]) -> bool:
        """Whether a function that was decorated before the backend's file ran is the backend's."""
        return False

    def sources(self) -> list[Path]:
        """The user's files. A kernel may lie in any module beside the decorated ones."""
        files = {name: getattr(it, "__file__", None) for name, it in list(sys.modules.items())}
        homes = [files.get(each.function.__module__) for each in self.algorithms]
        folders = {Path(file).parent for file in [*homes, *registry.loaded] if file}
        beside = {
            Path(file)
            for file in files.values()
            if isinstance(file, str) and folders & set(Path(file).parents)
        }
        own = {
            it for it in beside if it.is_file() and not {Path(sys.prefix), HOME} & set(it.parents)
        }
        return sorted({it.resolve() for it in own} | set(registry.loaded))

    def libraries(self) -> dict[str, str]:
        """Those whose versions count, if they are loaded."""
        return LIBRARIES

    def version_of(self, backend: registry.Backend, sources: list[Path]) -> str:
        """It has their digest, so that results from before and after an edit are not mixed."""
        digest = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:8]
        loaded = [(name, sys.modules.get(module)) for module, name in self.libraries().items()]
        libraries = [f"{name} {module.__version__}" for name, module in loaded if module]
        parts = [f"source {digest}" if sources else "", backend.version or ", ".join(libraries)]
        return ", ".join([*filter(None, parts), f"Python {platform.python_version()}"])

    def run_files(self, backend: registry.Backend) -> None:
        registry.loaded.clear()
        old_algorithms, old_openers = registry.algorithms[:], registry.openers[:]
        if self.is_shipped:
            registry.run_file(self.file, "opmatch_backend")
        else:
            backend.load(self.file)
        for opener in itertools.islice(registry.openers, len(old_openers), None):  # it may grow
            opener(backend)
        for opener in filter(self.was_imported_for_it, old_openers):
            opener(backend)
        self.algorithms = registry.algorithms[len(old_algorithms) :]
        self.algorithms += [it for it in old_algorithms if self.was_imported_for_it(it.function)]

    def load(self, backend: registry.Backend, report: abi.Backend) -> None:
        backend.options.pop("python", None)
        device = re.fullmatch(r"cpu|cuda(?::(\d+))?", backend.options.pop("device", "cpu").lower())
        if not device:
            raise Failure("device= takes cpu, cuda or cuda:N")
        if device[0] != "cpu":
            backend.gpu = int(device[1] or 0)
            open_gpu(backend.gpu, report)
            self.device = (DLPACK_CUDA, backend.gpu)
        self.run_files(backend)
        if backend.options:
            raise Failure(f"it has no option '{next(iter(backend.options))}'")
        if not self.algorithms:
            raise Failure("no function has @opmatch.algorithm(...) above it")
        sources = self.sources()
        backend.version = self.version_of(backend, sources)
        self.interpreter.sources = b"".join(os.fsencode(it) + b"\n" for it in sources)


def serve(file: Path) -> None:
    library().om_worker_attach()
    worker = ModuleWorker(file)
    library().om_worker_serve(ctypes.byref(worker.plugin), None, ctypes.byref(worker.interpreter))
