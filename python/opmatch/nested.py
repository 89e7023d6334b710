"""Going through lists, tuples, dicts and dataclasses within each other."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, Callable


def fields_of(it: Any) -> dict[str, Any]:
    """Only of a user's dataclass, since opmatch's own stand for tensors."""
    is_users = not type(it).__module__.startswith("opmatch.") and not isinstance(it, (type, dict))
    known = dataclasses.fields(it) if is_users and dataclasses.is_dataclass(it) else ()
    return {field.name: getattr(it, field.name) for field in known}


def mapped(function: Callable[[Any], Any], it: Any) -> Any:
    """A container in which nothing changes is given back itself."""
    if isinstance(it, dict):
        items = {key: mapped(function, each) for key, each in it.items()}
        return it if all(items[key] is it[key] for key in it) else items
    if fields := fields_of(it):
        changed = mapped(function, fields)
        it = it if changed is fields else copy.copy(it)
        for name in changed if changed is not fields else ():
            object.__setattr__(it, name, changed[name])  # it may be frozen
        return it
    if not isinstance(it, (list, tuple)):
        return function(it)
    parts = [mapped(function, each) for each in it]
    if all(new is old for new, old in zip(parts, it)):
        return it
    return getattr(it, "_make", type(it))(parts)


def leaves_of(it: Any) -> list[Any]:
    """A dict's are in the order of its keys, however it was filled."""
    it = fields_of(it) or it
    if isinstance(it, dict):
        it = [it[key] for key in sorted(it, key=str)]
    if isinstance(it, (list, tuple)):
        return [leaf for each in it for leaf in leaves_of(each)]
    return [it]
