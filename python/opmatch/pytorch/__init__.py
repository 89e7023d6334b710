"""What opmatch knows of PyTorch: its calls, its tensors, and the torch backend."""

import importlib.util

from ..tensor import Unsupported

if importlib.util.find_spec("torch") is None:
    raise Unsupported("this Python has no PyTorch; name one that has, as in -b torch,python=PATH")
