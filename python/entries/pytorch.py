"""PyTorch, called as a model would call it"""

import opmatch.pytorch.backend  # noqa: F401
