"""the decorated functions of the Python file that module= names"""

import opmatch


@opmatch.on_open
def load(backend: opmatch.Backend) -> None:
    path = backend.options.pop("module", None)
    if path is None:
        raise opmatch.Unsupported("name your file, as in -b python,module=kernels.py")
    backend.load(path)
