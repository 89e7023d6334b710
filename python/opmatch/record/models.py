"""Watches modules as they are called: for their names, and for what a whole model does."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import nn

from .functions import tensors_in
from .run import is_tracing
from .watcher import Watcher


class Models:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher, self.run = watcher, watcher.run
        nn.modules.module.register_module_forward_pre_hook(self.enter)
        nn.modules.module.register_module_forward_hook(self.leave, always_call=True)

    def enter(self, module: nn.Module, _: Any) -> None:
        run = self.run
        if is_tracing() or run.excused:
            return
        run.layers.enter(module)
        if len(run.layers.stack) > 1:
            return
        if not any(True for _ in module.parameters()):
            if run.claim_provisionally():
                if module is run.model and run.model_ran_in == run.step:
                    run.end_step()
                run.model = module if run.model is None else run.model
        elif (not run.claimed or run.provisional) and run.claim():
            run.model = module
            self.watcher.attend()
        elif run.claimed and not run.resting and not torch._C._len_torch_dispatch_stack():
            run.journal.unseen["other threads"] = None
        elif module is run.model and run.model_ran_in == run.step and not run.optimizers:
            run.end_step()

    def leave(self, module: nn.Module, _: Any, result: Any) -> None:
        run = self.run
        if is_tracing():
            return
        run.layers.leave(module)
        if module is run.model:
            run.model_ran_in = run.step
        learns = module.training and torch.is_grad_enabled()
        if run.tracer.origins and not run.layers.stack and not learns and not run.resting:
            with self.watcher.resting(True):
                self.watcher.guarded("a model's output", self.examine, module, result)

    def examine(self, module: nn.Module, result: Any) -> None:
        """-Inf is a log-probability like any other."""
        outputs = [it.detach() for it in tensors_in(result) if it.is_floating_point()]
        broken = [it for it in outputs if not (it < math.inf).all()]
        moment = self.run.now(self.run.layers.names.get(module, ""), "forward")
        self.run.tracer.harms(self.run.tracer.worst_among(broken, moment), "the model's output")
