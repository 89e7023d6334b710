"""A reference that has been run on its examples: its definition, and its cases as recordings."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Sequence

import torch
from torch import Tensor

from ..nested import leaves_of
from ..pytorch.files import ALL_DTYPES, DTYPES, header_of, write_tensors
from ..result import Untraceable
from ..trace.draft import MOST_OUTPUTS, Draft, Input, Value, held_as, shape_of, spell, type_for
from ..trace.memory import whole_of
from ..trace.tracer import Escapes, Tracer
from . import Misuse
from .arguments import Arguments, Slot, counterpart, held_by, offset_of, twin_of
from .domains import PARTIAL, PINNED, Test, find_domains


@dataclass(eq=False)
class Output:
    name: str
    value: Value
    example: Tensor  # what the reference gave
    slot: Slot | None  # if it is written into an argument
    held: str = ""  # or the name of the buffer that it is written into


def name_of(function: Any, nameless: str = "kernel") -> str:
    if not callable(function):
        return str(function)
    function = getattr(function, "func", getattr(function, "_orig_mod", function))
    name = getattr(function, "__name__", type(function).__name__)
    return nameless if name == "<lambda>" else str(name)


def results_in(returned: Any, written: Iterable[Tensor]) -> list[Any]:
    """Less None, and the arguments that were written: to return those is optional."""
    places = [(it.data_ptr(), it.shape, it.stride()) for it in written]
    return [
        it
        for it in leaves_of(returned)
        if it is not None
        and not (isinstance(it, Tensor) and (it.data_ptr(), it.shape, it.stride()) in places)
    ]


def own_backward(results: Iterable[Tensor]) -> str | None:
    """The name of an autograd.Function behind them."""
    nodes: list[Any] = [it.grad_fn for it in results]
    seen = {None}
    for node in nodes:
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            return type(node).__name__
        nodes += [] if node in seen else [before for before, _ in node.next_functions]
        seen.add(node)
    return None


def comparable(tensor: Tensor) -> Tensor:
    """PyTorch has few functions for the floats of eight bits."""
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor


def spell_shape(tensor: Tensor) -> str:
    return "x".join(map(str, shape_of(tensor)))


def storage_keys(name: str, tensor: Tensor) -> list[str]:
    strides = ",".join(map(str, tensor.stride()))
    keys = [f"{name}.strides={strides}"] * (not tensor.is_contiguous())
    return keys + [f"{name}.offset={offset_of(tensor)}"] * bool(offset_of(tensor))


class Reference:
    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        grad: bool,
        kernels: Iterable[Any],
        name: str = "",
        apart: bool = True,
    ) -> None:
        """The kernels decide which of the parameters can have their gradients checked."""
        self.function, self.grad = function, grad
        self.arguments = Arguments(function, args, kwargs, apart)
        self.slots = self.arguments.slots
        self.held = held_by(function)
        self.theirs = [held_by(kernel) for kernel in kernels]
        self.notes: list[str] = []
        floats = [it for it in self.slots if it.example.is_floating_point()]
        typed = [it.example for it in sorted(floats, key=lambda it: not it.varies)]
        name = name or name_of(function, "reference")
        self.draft = Draft(name, type_for(*typed), grad)
        floats = [it for it in floats if it.example.dtype in DTYPES]
        asking = [it for it in floats if it.example.requires_grad]
        self.differentiated = (asking or [it for it in floats if it.varies]) if grad else []
        self.parameters = self.shared_parameters() if grad else {}
        names = {id(it): name for name, it in self.held.items()}
        self.tracer = Tracer(self.draft, names, set(map(id, self.parameters.values())))
        self.leaves: dict[str, Tensor] = {}  # by input
        try:
            with torch.set_grad_enabled(grad):
                self.outputs, self.constants = self.trace()
            self.inputs = self.needed_inputs()
            self.gradients = self.differentiate() if grad else {}
        finally:
            self.tracer.restore()
        self.definition = self.write_definition()
        if PARTIAL.search(self.definition):
            self.narrow_domains()
            self.definition = self.write_definition()

    @property
    def device(self) -> torch.device:
        devices = [it.example.device for it in self.slots] or [self.outputs[0].example.device]
        return next((it for it in devices if it.type != "cpu"), devices[0])

    def shared_parameters(self) -> dict[str, Tensor]:
        wanted = {name: it for name, it in self.held.items() if it.requires_grad and it.is_leaf}
        given = {id(it.example) for it in self.slots}
        shared = {
            name: it
            for name, it in wanted.items()
            if all(counterpart(it, name, held) is not None for held in self.theirs)
        }
        if lacking := [
            name for name, it in wanted.items() if name not in shared and id(it) not in given
        ]:
            self.notes.append(
                f"the kernel has no parameter named {', '.join(lacking)}, "
                "so no gradient is checked there"
            )
        return shared

    def stand_in(self, slot: Slot) -> Tensor:
        """The user's own tensor is never written."""
        twin, has_gradient = twin_of(slot.example), slot in self.differentiated
        if not twin.numel():
            return twin
        value = self.draft.add_input(slot.name, slot.example.detach(), slot.varies, has_gradient)
        slot.read_as = value.text
        if has_gradient:
            self.leaves[slot.read_as] = leaf = twin_of(twin).requires_grad_()
            twin = leaf if 0 in twin.stride() else twin.copy_(leaf)  # a leaf may not be written
        self.tracer.memory.add(twin, value)
        return twin

    def trace(self) -> tuple[list[Output], list[Any]]:
        """Gives the outputs, and what the reference returns with None for each tensor."""
        tracer, tensors = self.tracer, {slot: self.stand_in(slot) for slot in self.slots}
        call = self.arguments.bind(self.function, tensors)
        with Escapes(tracer), tracer:
            returned = call()
        written = {
            slot: it for slot, it in tensors.items() if whole_of(tracer.place_of(it)).written
        }
        results = results_in(returned, written.values())
        for it in results:
            if not isinstance(it, (Tensor, int, float, str)):
                raise Misuse(f"the reference returns a {type(it).__name__}; return its tensors")
        arrays = [it for it in results if isinstance(it, Tensor)]
        outputs = [
            Output(self.draft.new_name("y"), tracer.read(it), it.clone(), None) for it in arrays
        ]
        for slot, it in written.items():
            if self.draft.inputs[slot.read_as] in self.draft.behind([tracer.read(it)]):
                slot.written_as = self.draft.new_name(f"new_{slot.name}")
            else:
                slot.written_as = self.draft.new_name(f"{slot.name}_written")
            outputs.append(Output(slot.written_as, tracer.read(it), it.clone(), slot))
        outputs += self.written_buffers(MOST_OUTPUTS - len(outputs))
        if not outputs:
            raise Misuse("the reference returns no tensor, and writes into no argument")
        return outputs, [None if isinstance(it, Tensor) else it for it in results]

    def written_buffers(self, room: int) -> list[Output]:
        """The floating-point ones that the kernels have too, as far as there is room."""
        outputs: list[Output] = []
        for name, it in self.held.items():
            whole = self.tracer.memory.find(it)
            if not (whole and whole_of(whole).written and it.is_floating_point()):
                continue
            own = [counterpart(it, name, held) for held in self.theirs]
            if len(outputs) < room and all(
                each is not None and each.dtype == it.dtype for each in own
            ):
                new = self.draft.new_name(f"new_{name}")
                outputs.append(Output(new, self.tracer.read(it), it.clone(), None, name))
            else:
                self.notes.append(f"what the reference writes into {name} is not checked")
        return outputs

    def needed_inputs(self) -> list[Input]:
        """A float argument that the reference ignores is redrawn too, since the kernel may not."""
        needed = self.draft.behind(it.value for it in self.outputs)
        for slot in self.slots:
            if slot.varies and not slot.written_as:
                needed.add(self.draft.inputs[slot.read_as])
            elif self.draft.inputs.get(slot.read_as) not in needed:
                slot.read_as = ""
        inputs = [it for it in self.draft.inputs.values() if it in needed]
        self.draft.needed_lines(inputs, (it.value for it in self.outputs))
        if not inputs:
            raise Misuse("no output of the reference depends on a tensor")
        self.draft.require_room(inputs, [it.example.dtype for it in self.outputs])
        return sorted(inputs, key=lambda it: (not it.varies, not it.example.is_floating_point()))

    def differentiate(self) -> dict[str, Tensor]:
        """The tensors that NAME.bwd has beyond the inputs, as autograd gives them."""
        floats = [
            it
            for it in self.outputs
            if it.example.is_floating_point() and it.example.dtype in DTYPES
        ]
        live = [it for it in floats if it.example.requires_grad]
        leaves = {
            it.name: self.leaves.get(it.name, it.example) for it in self.inputs if it.has_gradient
        }
        if not live or not leaves:
            raise Misuse("grad=True, but no output of the reference has a gradient")
        if own := own_backward(it.example for it in live):
            raise Untraceable(f"cannot trace the reference's gradient: it uses {own}")
        generator = torch.Generator().manual_seed(1)
        seeds = {
            it: torch.randn(it.example.shape, generator=generator).to(it.example) for it in floats
        }
        found = torch.autograd.grad(
            [it.example for it in live],
            list(leaves.values()),
            [seeds[it] for it in live],
            allow_unused=True,
        )
        tensors = {f"d{it.name}": seed for it, seed in seeds.items()}
        for (name, leaf), gradient in zip(leaves.items(), found):
            tensors[f"out.d{name}"] = torch.zeros_like(leaf) if gradient is None else gradient
        return tensors

    def write_definition(self) -> str:
        return self.draft.text(self.inputs, {it.name: it.value for it in self.outputs})

    def answers(self, changed: dict[Slot, Tensor], is_flawed: Test) -> bool:
        """Whether its results are flawed only where those for the examples were."""
        tensors = {slot: twin_of(changed.get(slot, slot.example)) for slot in self.slots}
        written = [tensors[it.slot] for it in self.outputs if it.slot]
        try:
            with torch.no_grad():
                results = results_in(self.arguments.bind(self.function, tensors)(), written)
        except Exception:
            return False
        finally:
            self.tracer.restore()
        arrays = [it for it in results if isinstance(it, Tensor)] + written
        return not any(
            (is_flawed(comparable(now)) & ~is_flawed(comparable(it.example))).any()
            for now, it in zip(arrays, self.outputs)
        )

    def narrow_domains(self) -> None:
        redrawn = [it for it in self.slots if it.varies and it.read_as]
        for slot, domain in find_domains(redrawn, self.answers).items():
            if domain == PINNED:
                self.draft.inputs[slot.read_as].varies = False
                self.notes.append(
                    f"{slot.name} is not redrawn: the reference fails on other values"
                )
            else:
                self.draft.inputs[slot.read_as].domain = domain
        for it in self.inputs:  # for a suite, where these are drawn too
            if not it.varies and it.example.is_floating_point() and it.example.float().min() > 0:
                it.domain = "positive"

    def cases(self) -> list[tuple[str, dict[str, Tensor]]]:
        """Each line, with the tensors of its recording."""
        inputs = {it.name: it.example for it in self.inputs}
        keys = [f"{name}={spell_shape(it)}" for name, it in inputs.items()]
        keys.append(f"dtype={DTYPES[self.draft.dtype]}")
        floats = [
            slot
            for slot in self.slots
            if slot.example.is_floating_point()
            and held_as(slot.example.dtype) == slot.example.dtype
        ]
        keys += [key for it in floats if it.read_as for key in storage_keys(it.read_as, it.example)]
        written = [
            key for it in floats if it.written_as for key in storage_keys(it.written_as, it.example)
        ]
        stored = {f"out.{it.name}": it.example for it in self.outputs}
        cases = [([self.draft.name, *keys, *written], {**inputs, **stored})]
        if self.grad:
            backward = [f"{self.draft.name}.bwd", *keys]
            cases.append((backward, {**inputs, **self.gradients}))
            cases.append((backward + self.turned_gradients(), cases[-1][1]))
        return [(" ".join(words + self.type_keys(tensors)), tensors) for words, tensors in cases]

    def turned_gradients(self) -> list[str]:
        """Autograd may hand a backward pass a gradient with any strides."""
        keys = []
        for name, it in self.gradients.items():
            strides = [2 * it.shape[:axis].numel() for axis in range(it.dim())]
            key = f"strides={','.join(map(spell, strides))}" if it.numel() > 1 else "offset=1"
            keys += [f"{name}.{key}"] * (not name.startswith("out."))
        return keys

    def type_keys(self, tensors: dict[str, Tensor]) -> list[str]:
        return [
            f"{name.rpartition('.')[2]}.dtype={ALL_DTYPES[held_as(it.dtype)]}"
            for name, it in tensors.items()
            if it.is_floating_point() and it.dtype != self.draft.dtype
        ]

    def save(self, paths: Iterable[Path], declares: str) -> list[Path]:
        """Gives those of the paths that it has used."""
        metadata = {"definition": self.definition, "declares": declares}
        metadata["fixed"] = ",".join(it.name for it in self.inputs if not it.varies)
        used = []
        for (line, tensors), path in zip(self.cases(), paths):
            held = {
                name: it.detach().to(held_as(it.dtype)).reshape(shape_of(it))
                for name, it in tensors.items()
            }
            write_tensors(path, header_of(held, {**metadata, "case": line}), held)
            used.append(path)
        return used


def traced(*arguments: Any) -> Reference:
    """A tensor that is passed twice counts as two, unless the reference writes into it."""
    reference = Reference(*arguments)
    written = [it for it in reference.slots if it.written_as]
    if any(a is not b and a.example is b.example for a in written for b in reference.slots):
        return Reference(*arguments, apart=False)  # type: ignore[misc]
    return reference
