"""The backend's options. Those that are not given stay as PyTorch has them."""

from __future__ import annotations

import os

import torch

from ..registry import Backend, on_open
from ..tensor import Unsupported


def switch(backend: Backend, key: str) -> bool | None:
    value = backend.options.pop(key, None)
    if value not in (None, "0", "1"):
        raise Unsupported(f"{key}={value}: expected 0 or 1")
    return None if value is None else value == "1"


@on_open
def configure(backend: Backend) -> None:
    if backend.gpu is not None:
        if not torch.cuda.is_available():
            raise Unsupported(f"PyTorch {torch.__version__} finds no GPU")
        torch.cuda.set_device(backend.gpu)
    backends = torch.backends
    flags: dict[str, list[tuple[object, str]]] = {
        "deterministic": [(backends.cudnn, "deterministic")],
        "benchmark": [(backends.cudnn, "benchmark")],
        "cudnn": [(backends.cudnn, "enabled")],
        "mkldnn": [(backends.mkldnn, "enabled")],
        "tf32": [(backends.cudnn, "allow_tf32"), (backends.cuda.matmul, "allow_tf32")],
    }
    for key, targets in flags.items():
        value = switch(backend, key)
        for owner, attribute in targets if value is not None else []:
            setattr(owner, attribute, value)
    if backends.cudnn.deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # or PyTorch refuses cuBLAS
        torch.use_deterministic_algorithms(True)
    backend.version = f"PyTorch {torch.__version__}"
    if backend.gpu is None:
        backend.settings.append(f"threads: {torch.get_num_threads()}")
    else:
        backend.version += f", cuDNN {backends.cudnn.version()}"  # type: ignore[no-untyped-call]
