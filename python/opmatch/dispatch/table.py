"""A dispatch table, and the plans that it gives."""

from __future__ import annotations

import ctypes
import dataclasses
import json
import os
import sys
import threading
import warnings
from pathlib import Path
from typing import Any, Mapping

from .. import abi
from ..case import read_case
from ..catalogue import OPS, TYPES
from ..plan import library_of
from ..tensor import DLPACK_CPU, DLPACK_CUDA, Tensor
from ..worker import guarded
from .arrays import ALIGNMENT, Allocator, assign, describe, is_array, lies_like
from .backends import Guest
from .library import (
    EVEN_IF_STALE,
    GUESS,
    ON_DEVICE,
    Choice,
    Handle,
    Interpret,
    Settings,
    call,
    library,
)
from .spelling import by_name, spell


@dataclasses.dataclass
class Placed:
    """One of the user's tensors, and the memory that the plan gets for it, which may be a copy."""

    value: Any
    memory: Any
    address: int


class Plan:
    """A case's winner, ready to be called. Table.prepare makes these."""

    def __init__(self, handle: Handle, on_device: bool) -> None:
        choice: Choice = library().om_dispatch_describe(handle.pointer)[0]
        self.case = read_case(choice.problem, (DLPACK_CUDA if on_device else DLPACK_CPU, 0))
        self.backend: str = choice.backend.decode()
        self.algorithm: str = choice.algorithm.decode()
        self.declares: tuple[str, ...] = tuple(filter(None, choice.declares.decode().split(",")))
        self.guessed_from: str | None = choice.guessed_from and choice.guessed_from.decode()
        self.last_resort = bool(choice.flags & abi.LAST_RESORT)
        self._handle, self._on_device = handle, on_device
        self._workspace_size, self._packed_size = choice.workspace, choice.packed
        self._constants: dict[str, Placed] = {}
        self._packed: Any = None
        self._own = threading.local()
        names = list(self.case.tensors)
        records = dict(zip(names, abi.tensors_of(choice.problem)))
        self._in_place = {
            name: names[it.in_place_of - 1] for name, it in records.items() if it.in_place_of
        }
        self._past_boundary = {
            name: it.offset * TYPES[self.case.tensors[name].dtype].bits // 8 % ALIGNMENT
            for name, it in records.items()
        }

    def __repr__(self) -> str:
        return f"<opmatch.Plan for {self.case.op}: {self.backend} {self.algorithm}>"

    def _check(self, name: str, value: Any, allocator: Allocator) -> Tensor:
        if name not in self.case.tensors:
            raise TypeError(f"the case has no tensor {name}, only {', '.join(self.case.tensors)}")
        given, wanted = describe(name, value), self.case.tensors[name].as_array()
        if (given.dtype, given.shape) != (wanted.dtype, wanted.shape):
            raise ValueError(
                f"{name} is {given.dtype} of shape {given.shape}, "
                f"and the case has {wanted.dtype} of shape {wanted.shape}"
            )
        if given.device[0] != wanted.device[0] or given.device != allocator.device:
            place = "one GPU" if self._on_device else "the host"
            raise ValueError(f"{name} is elsewhere, and all tensors must be on {place}")
        if (wanted.is_output or name in self._in_place.values()) and not given.is_output:
            raise ValueError(f"{name} is read-only, and the case writes to it")
        return given

    def _place(self, name: str, value: Any, allocator: Allocator) -> Placed:
        given = self._check(name, value, allocator)
        wanted, past_boundary = self.case.tensors[name].as_array(), self._past_boundary[name]
        if lies_like(given, wanted) and given.pointer % ALIGNMENT == past_boundary:
            return Placed(value, value, given.pointer)
        own = Allocator(str(library_of(value)), given.device)
        if wanted.is_input:
            return Placed(value, *own.copy_of(value, given, wanted, past_boundary))
        return Placed(value, *own.empty(wanted, past_boundary))

    def _invoke(
        self, function: Any, placed: dict[str, Placed], allocator: Allocator, *more: Any
    ) -> None:
        addresses = [placed[name].address if name in placed else None for name in self.case.tensors]
        data = (ctypes.c_void_p * len(addresses))(*addresses)
        if not self._on_device:
            if not hasattr(self._own, "workspace"):
                self._own.workspace = allocator.memory(self._workspace_size)
            call(function, self._handle.pointer, data, *more, self._own.workspace[1], None)
            return
        cuda = sys.modules["torch"].cuda
        with cuda.device(allocator.device[1]):  # PyTorch keeps each stream's memory apart
            workspace, stream = allocator.memory(self._workspace_size), cuda.current_stream()
            call(function, self._handle.pointer, data, *more, workspace[1], stream.cuda_stream)

    def pack(self, *tensors: Any, **named: Any) -> None:
        """Takes the case's constants, which calls then leave out. Call it again if they change."""
        names = [name for name in self.case.tensors if name in self.case.constant]
        given = by_name(names, tensors, named)
        if set(given) != set(names) or not names:
            raise TypeError(f"pack takes the case's constants: {', '.join(names) or 'it has none'}")
        allocator = allocator_for(given)
        placed = {name: self._place(name, it, allocator) for name, it in given.items()}
        self._constants = {}
        self._packed = self._packed or allocator.memory(self._packed_size)
        self._invoke(library().om_dispatch_pack, placed, allocator, self._packed[1])
        self._constants = placed

    def __call__(self, *tensors: Any, **named: Any) -> Any:
        """Gives the output, or a tuple of them. It makes those that are not given."""
        case = self.case
        if case.constant and not self._constants:
            raise TypeError(f"call pack first, with {', '.join(sorted(case.constant))}")
        given = by_name([it for it in case.tensors if it not in case.constant], tensors, named)
        for name in case.constant & set(given):
            if given.pop(name) is not self._constants[name].value:
                raise ValueError(f"{name} is not the tensor that was packed; call pack again")
        allocator = allocator_for(given or {name: it.value for name, it in self._constants.items()})
        placed = {name: self._place(name, it, allocator) for name, it in given.items()}
        refuse_gradients(given)
        placed.update(self._constants)
        for name, tensor in case.tensors.items():
            if name in self._in_place:
                twin = placed[self._in_place[name]]
                if given.get(name, twin.value) is not twin.value:
                    raise ValueError(f"the case is in place, so {name} is {self._in_place[name]}")
                placed[name] = twin
            elif name not in placed and tensor.is_input:
                raise TypeError(f"the case reads {name}, which is not given")
            elif name not in placed:
                memory, address = allocator.empty(tensor.as_array(), self._past_boundary[name])
                placed[name] = Placed(memory, memory, address)
            elif (
                tensor.is_output
                and sum(it.address == placed[name].address for it in placed.values()) > 1
            ):
                raise ValueError(f"{name} is another tensor's memory, and the case is not in place")
        self._invoke(library().om_dispatch_run, placed, allocator)
        outputs = [placed[name] for name, it in case.tensors.items() if it.is_output]
        for each in outputs:
            if each.memory is not each.value:
                assign(each.value, each.memory)
        return outputs[0].value if len(outputs) == 1 else tuple(it.value for it in outputs)


def allocator_for(given: dict[str, Any]) -> Allocator:
    """New tensors are like the first that is given."""
    if not given:
        raise TypeError("no tensor is given")
    name, first = next(iter(given.items()))
    return Allocator(str(library_of(first)), describe(name, first).device)


def refuse_gradients(given: dict[str, Any]) -> None:
    for name, value in given.items():
        if getattr(value, "requires_grad", False) and sys.modules["torch"].is_grad_enabled():
            raise RuntimeError(
                f"{name} requires a gradient, which a plan does not give; use torch.no_grad()"
            )


def split(
    op: str, tensors: tuple[Any, ...], named: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tensors by name, and the keys."""
    keys = {key: it for key, it in named.items() if it is not None and not is_array(it)}
    arrays = {key: it for key, it in named.items() if is_array(it)}
    return by_name(list(OPS.get(op, ())), tensors, arrays), keys


class Table:
    """The winners that `opmatch pick` wrote to a file. docs/choosing.md has the arguments."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        device: str = "cpu",
        even_if_stale: bool = False,
        python: bool = True,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if device not in ("cpu", "cuda"):
            raise ValueError(f'device={device!r}: expected "cpu" or "cuda"')
        self._on_device = device == "cuda"
        self._plans: dict[tuple[str, bool], Plan] = {}
        guests: list[Guest] = []

        def interpret(file: bytes, description: bytes, plugin: Any, _why: int) -> None:
            guests.append(Guest(Path(os.fsdecode(file)), json.loads(description)))
            plugin[0] = ctypes.addressof(guests[-1].plugin)

        pairs = [abi.Option(key.encode(), str(it).encode()) for key, it in (options or {}).items()]
        settings = Settings(
            ctypes.sizeof(Settings),
            ON_DEVICE * self._on_device | EVEN_IF_STALE * bool(even_if_stale),
            (abi.Option * len(pairs))(*pairs),
            len(pairs),
            Interpret(guarded(interpret)) if python else Interpret(),
        )
        self._handle = Handle(library().om_dispatch_close, guests)
        arguments = os.fsencode(path), ctypes.byref(settings), ctypes.byref(self._handle.pointer)
        if stale := call(library().om_dispatch_open, *arguments):
            warnings.warn(f"opmatch: {stale}", stacklevel=2)

    def _plan(self, text: str, guess: bool) -> Plan:
        handle = Handle(library().om_dispatch_release, self._handle)
        arguments = (
            self._handle.pointer,
            text.encode(),
            GUESS * bool(guess),
            ctypes.byref(handle.pointer),
        )
        call(library().om_dispatch_prepare, *arguments)
        return Plan(handle, self._on_device)

    def prepare(self, case: str, /, *tensors: Any, guess: bool = False, **named: Any) -> Plan:
        """Takes a case as it is spelt, or an op with tensors and keys, whose constants it packs."""
        if not tensors and not named:
            return self._plan(case, guess)
        arrays, keys = split(case, tensors, named)
        plan = self._plan(spell(case, arrays, keys), guess)
        if plan.case.constant and plan.case.constant <= set(arrays):
            plan.pack(**{name: arrays[name] for name in plan.case.constant})
        return plan

    def run(self, op: str, /, *tensors: Any, guess: bool = False, **named: Any) -> Any:
        """Calls the plan for these tensors and keys, and keeps it for the next time."""
        arrays, keys = split(op, tensors, named)
        if "constant" in keys:
            raise TypeError("constants belong to a plan, so give them to prepare")
        key = spell(op, arrays, keys), guess
        if key not in self._plans:
            self._plans[key] = self._plan(*key)
        return self._plans[key](**arrays)
