"""PyTorch, called as a model would call it"""

import opmatch.pytorch  # noqa: F401
