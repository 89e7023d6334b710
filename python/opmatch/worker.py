"""The plugin table of a Python backend, served by the same loop as one in C."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import re
import sys
import traceback
from typing import Any, Callable

from . import abi
from .case import read_case
from .catalogue import REVISION
from .graph import DEFINED
from .home import HOME, PACKAGE
from .packing import Packed
from .plan import Plan, Wrong
from .registry import Algorithm, Backend
from .tensor import DLPACK_CPU, Unsupported

# What a callback caught that is no error of the kernel's, such as KeyboardInterrupt.
interruptions: list[BaseException] = []


@functools.lru_cache(maxsize=None)
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(HOME / "worker.so"))


class Failure(Exception):
    """Its message is the whole story."""


STATUSES = {Unsupported: abi.UNSUPPORTED, Failure: abi.FAILED, Wrong: abi.UNLIKE}


def say(why: int, text: str) -> None:
    """Of a long traceback, it keeps the end."""
    kept = (
        text.rstrip().encode(errors="backslashreplace").replace(b"\0", b" ")[1 - abi.MESSAGE_SIZE :]
    )
    ctypes.memmove(why, kept + b"\0", len(kept) + 1)


def describe(error: BaseException) -> str:
    """Its traceback, less the frames that only lead to the user's code."""
    package, plugins = re.escape(str(PACKAGE)), re.escape(str(HOME.parent))
    ours = rf"({package}(/caller|/problems)?|{plugins}(/plugins)?)/\w+\.py|<frozen"
    frames = error.__traceback__
    while frames and re.match(ours, frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def guarded(method: Callable[..., None]) -> Callable[..., int]:
    """Turns a method into a callback whose last argument is its message."""

    def callback(*arguments: Any) -> int:
        try:
            method(*arguments)
        except tuple(STATUSES) as error:
            say(arguments[-1], str(error))
            return next(status for kind, status in STATUSES.items() if isinstance(error, kind))
        except BaseException as error:  # sys.exit() too
            if not isinstance(error, (Exception, SystemExit)):
                interruptions.append(error)
            say(arguments[-1], describe(error))
            return abi.FAILED
        return abi.OK

    return callback


class Worker:
    is_checked = True  # by the harness

    def __init__(self, name: str, summary: str, algorithms: list[Algorithm]) -> None:
        self.algorithms = algorithms
        self.backend = Backend({}, None)
        self.device = (DLPACK_CPU, 0)
        self.plans: dict[int, Plan] = {}
        self.packs: dict[int, Packed] = {}  # by the address of the memory that stands for each
        self.numbers = itertools.count(1)
        self.interpreter = abi.Interpreter(abi.Run(guarded(self.deliver)))
        self.plugin = abi.Plugin(
            ctypes.sizeof(abi.Plugin),
            REVISION,
            os.fsencode(name),
            summary.encode(),
            abi.ONLY_WHEN_NAMED | abi.NEEDS_WORKER | abi.SLOW_TO_START,
            abi.Open(guarded(self.open)),
            None,
            abi.List(guarded(self.list)),
            abi.Prepare(guarded(self.prepare)),
            abi.Release(self.release),
            abi.Run(guarded(self.run)),
            pack=abi.Run(guarded(self.pack)),
        )

    def load(self, backend: Backend, report: abi.Backend) -> None:
        """Takes the options, and completes the algorithms and the backend."""
        raise NotImplementedError

    def ops_named(self) -> dict[str, None]:
        return dict.fromkeys(op for each in self.algorithms for op in each.ops)

    def open(self, options: Any, count: int, report: Any, _why: int) -> None:
        backend = self.backend
        for option in options[:count]:
            backend.options[option.key.decode()] = option.value.decode(errors="surrogateescape")
        self.load(backend, report[0])
        hardware = report[0].hardware.decode() or "CPU"
        if backend.lender:
            report[0].device = ctypes.addressof(backend.lender.table)
            self.device, hardware = backend.lender.dlpack, backend.lender.hardware
        self.interpreter.ops = "\n".join(op for op in self.ops_named() if op != DEFINED).encode()
        settings = (", " if ";" in hardware else "; ") + ", ".join(backend.settings)
        report[0].version = backend.version.encode()[:255]
        report[0].hardware = (hardware + (settings if backend.settings else "")).encode()[:255]

    def list(self, _state: int, problem: int, listing: Any, why: int) -> None:
        case = read_case(problem, self.device)
        offers = [(each, each.refusal(case)) for each in self.algorithms if each.takes(case)]
        if not offers:
            named = ("defined ops" if op == DEFINED else op for op in self.ops_named())
            raise Unsupported(f"it has functions only for {', '.join(named)}")
        if all(refusal for _, refusal in offers):
            say(why, "; ".join(dict.fromkeys(str(refusal) for _, refusal in offers)))
        for each, refusal in offers:
            flags = abi.DECLINES if refusal else abi.LAST_RESORT * each.last_resort
            words = str(refusal) if refusal else each.declarations(case)
            size = ctypes.sizeof(abi.Algorithm)
            packed = each.packed_size(case)
            offer = abi.Algorithm(size, flags, each.name.encode(), 0, words.encode(), packed)
            listing[0].add(listing, offer)

    def prepare(self, _state: int, problem: int, name: bytes, plan: Any, _why: int) -> None:
        case = read_case(problem, self.device)
        chosen = next(
            each
            for each in self.algorithms
            if each.takes(case) and each.name == name.decode() and not each.refusal(case)
        )
        plan[0] = number = next(self.numbers)
        self.plans[number] = (chosen.plan or Plan)(chosen, case)
        self.plans[number].is_checked = self.is_checked
        if self.backend.lender:
            self.plans[number].lend = self.backend.lender.lend

    def release(self, _state: int, plan: int) -> None:
        del self.plans[plan]
        self.packs = {address: it for address, it in self.packs.items() if it.owner != plan}

    def pack(self, call: Any, _why: int) -> None:
        plan = self.plans[call[0].plan]
        plan.place(call[0].data[: len(plan.case.tensors)])
        self.packs[call[0].packed] = Packed(plan.pack(), call[0].plan, self.is_checked)

    def run(self, call: Any, _why: int) -> None:
        plan = self.plans[call[0].plan]
        pointers = call[0].data[: len(plan.case.tensors)]
        try:
            plan.run(pointers, self.packs[address].value if (address := call[0].packed) else None)
        except (TypeError, AttributeError, ValueError) as error:
            if not plan.absent:
                raise
            absent, present = ", ".join(plan.absent), ", ".join(plan.case.tensors)
            hint = f"{absent} was None, since this case has only {present}"
            raise Failure(describe(error) + hint) from error

    def deliver(self, call: Any, why: int) -> None:
        plan = self.plans[call[0].plan]
        if call[0].packed:
            self.packs[call[0].packed].examine()
        plan.deliver()
        if plan.case.note:
            say(why, plan.case.note)
        sys.stdout.flush()
