"""The files of the Python package, which an install has under lib/opmatch/python."""

PYTHON_FILES = [
    "__main__.py",
    "opmatch/__init__.py",
    "opmatch/abi.py",
    "opmatch/case.py",
    "opmatch/plan.py",
    "opmatch/pytorch/__init__.py",
    "opmatch/pytorch/common.py",
    "opmatch/pytorch/elementwise.py",
    "opmatch/pytorch/losses.py",
    "opmatch/pytorch/norms.py",
    "opmatch/pytorch/optimizers.py",
    "opmatch/pytorch/pooling.py",
    "opmatch/pytorch/products.py",
    "opmatch/pytorch/settings.py",
    "opmatch/registry.py",
    "opmatch/tensor.py",
    "opmatch/worker.py",
]
