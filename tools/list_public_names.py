"""Writes the list of public names and signatures that a test holds the package to.

Run `python tools/list_public_names.py` after a deliberate change. A released name is never taken back.
"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import lazytensor as lt

LIST = Path(__file__).resolve().parents[1] / "tests/packaging/public_names.txt"


def handed_out() -> dict[str, Any]:
    """An example of each kind of object that users get, but whose class has no public name."""

    class Model:
        @lt.jit
        def double(self, x: Any) -> Any:
            return x * 2

    return {
        "<jitted function>": Model.double,
        "<jitted method>": Model().double,
        "<kernel>": Model().double.program(np.ones(2)).kernels[0],
        "<named size>": lt.placeholder(("n",)).shape[0],
        "<structure>": lt.tree.structure([0]),
        "<cache info>": lt.cache.info(),
        "<namespace info>": lt.__array_namespace_info__(),
        "<ufunc>": lt.add,
    }


def is_ours(value: Any) -> bool:
    """What is NumPy's own has NumPy's signature and docstring, which change with its version."""
    return str(getattr(value, "__module__", "")).startswith("lazytensor")


def members(path: str, owner: Any) -> Iterator[tuple[str, Any]]:
    """The public members of `owner` and of its members, without those that a built-in base gives it."""
    is_module = isinstance(owner, ModuleType)
    kind = owner if isinstance(owner, type) else type(owner)
    built_in = {name for base in (tuple, Exception) if issubclass(kind, base) for name in dir(base)}
    for name in dir(owner):
        if (name.startswith("_") and not is_module) or (name in built_in and name not in vars(kind)):
            continue
        value = getattr(owner, name)
        yield f"{path}.{name}", value
        is_our_class = isinstance(value, type) and is_ours(value) and value.__name__ == name
        if isinstance(value, ModuleType) or is_our_class:
            yield from members(f"{path}.{name}", value)


def public() -> dict[str, Any]:
    """Everything that `dir` leads a user to."""
    roots = {"lt": lt} | handed_out()
    return {path: value for root, owner in roots.items() for path, value in members(root, owner)}


class Shown(str):
    def __repr__(self) -> str:
        return str(self)


def shown(default: Any) -> Any:
    """A default, in a form that is the same in every process and with every version of NumPy."""
    if default is inspect.Parameter.empty or type(default) in (type(None), bool, int, float, str, tuple):
        return default
    if isinstance(default, type | np.dtype):
        return Shown(getattr(default, "__name__", default))
    return Shown("...")


def signature(value: Any) -> str:
    if not (callable(value) and is_ours(value)) or (isinstance(value, type) and issubclass(value, Exception)):
        return ""
    if value is lt.Tensor or value is lt.Program:  # their constructors are private
        return ""
    parameters = inspect.signature(value).parameters.values()
    return str(
        inspect.Signature([p.replace(annotation=p.empty, default=shown(p.default)) for p in parameters])
    )


def listing() -> str:
    return "".join(f"{path}{signature(value)}\n" for path, value in public().items())


if __name__ == "__main__":
    LIST.write_text(listing(), encoding="utf-8")
