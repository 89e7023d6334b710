"""The torch backend. Each of these modules registers the algorithms of one family of ops."""

from . import (  # noqa: F401
    attention,
    defined,
    elementwise,
    losses,
    norms,
    optimizers,
    pooling,
    products,
    quantize,
    settings,
    small_products,
)
