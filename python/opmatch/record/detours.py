"""Where PyTorch would fail, or take another path, because a watcher is there."""

from __future__ import annotations

import functools
import importlib
import warnings
from typing import Any

import torch
from torch import Tensor

from ..pytorch.common import VERSION
from .journal import Journal
from .run import is_tracing


def run_eagerly(journal: Journal) -> None:
    """Compiled code hides its ops, and PyTorch will not compile under a watcher in any case."""
    compile_anyway = torch.compile

    @functools.wraps(compile_anyway)
    def compile_nothing(*args: Any, **kwargs: Any) -> Any:
        journal.caveats["torch.compile was switched off, so its kernels were not judged"] = None
        journal.unseen["compiled code"] = None
        warnings.filterwarnings("ignore", r"Using `torch\.compile\(module\)` when there are global")
        if VERSION >= (2, 6):
            torch.compiler.set_stance("force_eager")
        else:
            importlib.import_module("torch._dynamo").config.disable = True
        return compile_anyway(*args, **kwargs)

    torch.compile = compile_nothing


def keep_ctc_on_its_path() -> None:
    """Unwatched, PyTorch makes lists of lengths that cuDNN will not take as tensors, and then asks
    it again by other rules."""
    ctc_loss: Any = torch.ctc_loss

    def as_unwatched(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 4 and all(type(it) is Tensor for it in args[:4]) and not is_tracing():
            whole = not any(it.is_floating_point() for it in args[2:4])
            if whole and not (args[0].is_cuda and torch._use_cudnn_ctc_loss(*args[:5])):
                args = (*args[:2], *(it.flatten().tolist() for it in args[2:4]), *args[4:])
        return ctc_loss(*args, **kwargs)

    torch.ctc_loss = as_unwatched
    torch.jit._builtins._register_builtin(as_unwatched, "aten::ctc_loss")
