"""A table's Python backends, loaded into the user's own process."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, Callable

from .. import abi, registry
from ..home import PACKAGE
from ..module import LIBRARIES, ModuleWorker


class Guest(ModuleWorker):
    """The process has other modules than a worker's, so the table says which are the backend's."""

    is_checked = False

    def __init__(self, file: Path, description: dict[str, Any]) -> None:
        super().__init__(file)
        self.measured = str(description.get("version", ""))
        paths = (Path(it) for it in description.get("library_digests", {}))
        self.files = {it for it in paths if it.suffix == ".py" and it.is_file()}

    def load(self, backend: registry.Backend, report: abi.Backend) -> None:
        """module= may be relative to the folder in which the backend was measured."""
        named = Path(backend.options.get("module", ""))
        for file in self.files:
            if named.name and file.parts[-len(named.parts) :] == named.parts:
                backend.options["module"] = str(file)
        super().load(backend, report)

    def was_imported_for_it(self, function: Callable[..., Any]) -> bool:
        home = Path(getattr(sys.modules.get(function.__module__), "__file__", None) or "").resolve()
        if self.is_shipped and self.file.stem == "torch":
            return PACKAGE in home.parents
        return home in self.files and home not in registry.loaded

    def sources(self) -> list[Path]:
        return sorted(self.files | set(registry.loaded))

    def libraries(self) -> dict[str, str]:
        return {module: name for module, name in LIBRARIES.items() if name in self.measured}

    def run(self, call: Any, why: int) -> None:
        super().run(call, why)
        self.plans[call[0].plan].deliver()
