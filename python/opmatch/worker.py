"""The plugin table of a Python backend, served by the same loop as one in C."""

from __future__ import annotations

import ast
import ctypes
import hashlib
import itertools
import platform
import re
import sys
import traceback
from pathlib import Path
from typing import Any, Callable

from . import abi, registry
from .case import read_case
from .catalogue import REVISION
from .graph import DEFINED
from .plan import Plan
from .tensor import DLPACK_CPU, DLPACK_CUDA, Unsupported

HOME = Path(__file__).resolve().parent.parent
LIBRARIES = {"numpy": "NumPy", "torch": "PyTorch", "triton": "Triton", "cupy": "CuPy"}


class Failure(Exception):
    """Its message is the whole story."""


def say(why: int, text: str) -> None:
    """Of a long traceback, it keeps the end."""
    kept = (
        text.rstrip().encode(errors="backslashreplace").replace(b"\0", b" ")[1 - abi.MESSAGE_SIZE :]
    )
    ctypes.memmove(why, kept + b"\0", len(kept) + 1)


def describe(error: BaseException) -> str:
    """Its traceback, less the frames that only lead to the user's code."""
    ours = rf"{re.escape(str(HOME.parent))}/(python/opmatch|plugins)/\w+\.py|<frozen"
    frames = error.__traceback__
    while frames and re.match(ours, frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def guarded(method: Callable[..., None]) -> Callable[..., int]:
    """Turns a method into a callback whose last argument is its message."""

    def callback(*arguments: Any) -> int:
        try:
            method(*arguments)
        except (Unsupported, Failure) as error:
            say(arguments[-1], str(error))
            return abi.UNSUPPORTED if isinstance(error, Unsupported) else abi.FAILED
        except BaseException as error:  # sys.exit() too
            say(arguments[-1], describe(error))
            return abi.FAILED
        return abi.OK

    return callback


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


def ops_named() -> list[str]:
    return list(dict.fromkeys(op for each in registry.algorithms for op in each.ops))


class Worker:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.device = (DLPACK_CPU, 0)
        self.plans: dict[int, Plan] = {}
        self.numbers = itertools.count(1)
        self.interpreter = abi.Interpreter(abi.Run(guarded(self.deliver)))

    def open(self, options: Any, count: int, report: Any, _why: int) -> None:
        given = {
            option.key.decode(): option.value.decode(errors="surrogateescape")
            for option in options[:count]
        }
        given.pop("python", None)
        device = re.fullmatch(r"cpu|cuda(?::(\d+))?", given.pop("device", "cpu").lower())
        if not device:
            raise Failure("device= takes cpu, cuda or cuda:N")
        backend = registry.Backend(given, None if device[0] == "cpu" else int(device[1] or 0))
        if backend.gpu is not None:
            open_gpu(backend.gpu, report[0])
            self.device = (DLPACK_CUDA, backend.gpu)
        if self.file.parent == HOME.parent / "plugins":
            registry.run_file(self.file, "opmatch_backend")
        else:
            backend.load(self.file)
        for opener in registry.openers:
            opener(backend)
        if given:
            raise Failure(f"it has no option '{next(iter(given))}'")
        if not registry.algorithms:
            raise Failure("no function has @opmatch.algorithm(...) above it")
        self.interpreter.ops = "\n".join(op for op in ops_named() if op != DEFINED).encode()
        hardware = report[0].hardware.decode() or "CPU"
        settings = (", " if ";" in hardware else "; ") + ", ".join(backend.settings)
        report[0].version = version_of(backend).encode()[:255]
        report[0].hardware = (hardware + (settings if backend.settings else "")).encode()[:255]

    def list(self, _state: int, problem: int, listing: Any, why: int) -> None:
        case = read_case(problem, self.device)
        offers = [(each, each.refusal(case)) for each in registry.algorithms if each.takes(case)]
        if not offers:
            named = ("defined ops" if op == DEFINED else op for op in ops_named())
            raise Unsupported(f"it has functions only for {', '.join(named)}")
        if all(refusal for _, refusal in offers):
            say(why, "; ".join(dict.fromkeys(str(refusal) for _, refusal in offers)))
        for each, refusal in offers:
            flags = abi.DECLINES if refusal else abi.LAST_RESORT * each.last_resort
            words = str(refusal) if refusal else each.declarations(case)
            size = ctypes.sizeof(abi.Algorithm)
            offer = abi.Algorithm(size, flags, each.name.encode(), 0, words.encode())
            listing[0].add(listing, offer)

    def prepare(self, _state: int, problem: int, name: bytes, plan: Any, _why: int) -> None:
        case = read_case(problem, self.device)
        chosen = next(
            each
            for each in registry.algorithms
            if each.takes(case) and each.name == name.decode() and not each.refusal(case)
        )
        plan[0] = number = next(self.numbers)
        self.plans[number] = Plan(chosen, case)

    def release(self, _state: int, plan: int) -> None:
        del self.plans[plan]

    def run(self, call: Any, _why: int) -> None:
        plan = self.plans[call[0].plan]
        try:
            plan.run(call[0].data[: len(plan.case.tensors)])
        except (TypeError, AttributeError, ValueError) as error:
            if not plan.absent:
                raise
            absent, present = ", ".join(plan.absent), ", ".join(plan.case.tensors)
            hint = f"{absent} was None, since this case has only {present}"
            raise Failure(describe(error) + hint) from error

    def deliver(self, call: Any, why: int) -> None:
        plan = self.plans[call[0].plan]
        plan.deliver()
        if plan.case.note:
            say(why, plan.case.note)
        sys.stdout.flush()


def summary_of(file: Path) -> str:
    try:
        return (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]
    except (SyntaxError, ValueError):  # `open` will report it
        return ""


def serve(file: Path) -> None:
    library = ctypes.CDLL(str(HOME / "worker.so"))
    library.om_worker_attach()
    worker = Worker(file.resolve())
    plugin = abi.Plugin(
        ctypes.sizeof(abi.Plugin),
        REVISION,
        bytes(Path(file.stem)),
        summary_of(file).encode(),
        abi.ONLY_WHEN_NAMED | abi.NEEDS_WORKER | abi.SLOW_TO_START,
        abi.Open(guarded(worker.open)),
        None,
        abi.List(guarded(worker.list)),
        abi.Prepare(guarded(worker.prepare)),
        abi.Release(worker.release),
        abi.Run(guarded(worker.run)),
    )
    library.om_worker_serve(ctypes.byref(plugin), None, ctypes.byref(worker.interpreter))
