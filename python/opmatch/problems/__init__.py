"""The worker of `opmatch compare`: it traces a problem's reference, and holds its candidate."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import sys
from pathlib import Path

from .. import pytorch, registry  # noqa: F401
from ..result import Untraceable, printable
from ..worker import Failure

for_good = contextlib.ExitStack()  # the worker never leaves these


def read_request() -> argparse.Namespace:
    """As core/cli/compare.c writes it."""
    parser = argparse.ArgumentParser()
    parser.add_argument("reference", type=Path)
    parser.add_argument("candidate", type=Path)
    parser.add_argument("--examples", type=Path, action="append")
    parser.add_argument("--with", dest="withs", action="append", default=[])
    parser.add_argument("--inputs", type=Path)
    parser.add_argument("--device")
    parser.add_argument("--declares", default="")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--grad", action="store_true")
    return parser.parse_known_args(shlex.split(os.environ["OPMATCH_PROBLEM"]))[0]


def load(backend: registry.Backend) -> None:
    from ..caller import Misuse
    from ..caller.kernel import algorithm_for
    from ..caller.parameters import stirred
    from ..caller.reference import traced
    from . import flashinfer, kernelbench
    from .problem import Request

    asked = read_request()
    files = asked.reference, asked.candidate
    registry.loaded.extend(it.resolve() for it in files)
    reader = flashinfer if asked.reference.suffix.lower() == ".json" else kernelbench
    try:
        request = Request.of(*files, asked.withs, asked.inputs, asked.device, asked.seed)
        problem = reader.read(request)
        notes = for_good.enter_context(stirred(problem.reference, [problem.candidate]))
        reference = traced(
            problem.reference, problem.examples, {}, asked.grad, [problem.candidate], problem.name
        )
    except (Untraceable, Misuse) as error:
        raise Failure(str(error)) from error
    for note in reference.notes + notes:
        print(f"opmatch: {printable(note)}", file=sys.stderr)
    reference.save(asked.examples, asked.declares)
    registry.algorithms[:] = [algorithm_for(problem.entry, problem.candidate, reference)]
    backend.lender = request.device
