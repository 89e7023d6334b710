"""The torch backend. Each module registers the algorithms of one family of ops."""

import importlib.util

from ..tensor import Unsupported

if importlib.util.find_spec("torch") is None:
    raise Unsupported("this Python has no PyTorch; name one that has, as in -b torch,python=PATH")

from . import (  # noqa: F401
    defined,
    elementwise,
    losses,
    norms,
    optimizers,
    pooling,
    products,
    settings,
)
