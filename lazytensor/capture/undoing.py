"""What a trial changes in a solver, an estimator, a buffer or a figure, for a run that does not replay it."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from lazytensor.capture import buffers, journal, records
from lazytensor.capture.callables import package_of
from lazytensor.capture.exposure import contents_of, is_unchanged
from lazytensor.capture.plain import Handle

_PACKAGES = ("scipy", "sklearn", "wave", "matplotlib")
_LASTING = {
    "shutil": "move copy copy2 copyfile copytree rmtree make_archive unpack_archive",
    "subprocess": "run call check_call Popen",
    "posix": "system rename replace remove unlink mkdir rmdir write",
    "os": "makedirs",
    "pathlib": "rename replace unlink mkdir rmdir touch write_text write_bytes",
    "joblib": "dump",
    "sqlite3": "execute executemany executescript",
}


class Changes:
    """Those made to the objects among `given`, and the figures opened, between now and `close`."""

    def __init__(self, given: list[Any]) -> None:
        if "matplotlib" in [package_of(x.example if type(x) is Handle else x) for x in given]:
            managers = getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)
            given = given + [x.canvas.figure for x in (managers.get_all_fig_managers() if managers else ())]
        parts = filter(_can_change, _parts([x for x in given if _is_open(x) and can_undo(x)]))
        self._parts = [(x, contents_of(x), copy.copy(x)) for x in parts]
        self._buffers = [(x, bytes(x)) for value in given for x in buffers.behind(value)]
        self._figures = _figures()

    def close(self) -> bool:
        """Tell whether there were any."""
        self._parts = [row for row in self._parts if not is_unchanged(*row[:2])]
        self._figures = _figures() - self._figures
        self._buffers = [(x, before) for x, before in self._buffers if bytes(x) != before]
        return bool(self._parts or self._figures or self._buffers)

    def undo(self) -> None:
        for number in self._figures:
            sys.modules["matplotlib.pyplot"].close(number)
        for pair in self._buffers:
            buffers.put_back(*pair)
        for part, _, before in self._parts:
            if type(part) is list:
                journal.store_contents(part, None, before)
            elif type(part) is np.ndarray:
                part[...] = before
            else:
                part.clear()
                part.update(before)


def _figures() -> set[int]:
    return set(getattr(sys.modules.get("matplotlib.pyplot"), "get_fignums", tuple)())


def can_undo(value: Any) -> bool:
    """Whether it keeps no state in compiled code that attributes only mirror, as a convex hull does."""
    kinds = {type(x) for x in _parts([value]) if not callable(x)} if _is_open(value) else ()
    return not any(package_of(kind) == "scipy" and not records.is_python_class(kind) for kind in kinds)


def is_lasting(name: str, function: Any, args: Sequence[Any]) -> bool:
    """Whether it is a known way to change a file or a database."""
    owner = args[0].example if args and type(args[0]) is Handle else getattr(function, "__self__", None)
    owner = owner if "." in name and not isinstance(owner, ModuleType | None) else function
    names = _LASTING.get({"nt": "posix"}.get(package := package_of(owner), package), "").split()
    return name.rpartition(".")[2] in names and not selects(args)


def selects(args: Sequence[Any]) -> bool:
    return any(type(x) is str and x.lstrip().lower().startswith("select ") for x in args)


def _is_open(value: Any) -> bool:
    kind = type(value)
    return package_of(kind) in _PACKAGES and records.is_python_class(kind) and bool(kind.__dictoffset__)


def _parts(objects: list[Any]) -> Iterator[Any]:
    pending, seen = objects, set[int]()
    while pending:
        value = pending.pop()
        if id(value := vars(value) if _is_open(value) else value) not in seen:
            seen.add(id(value))
            if type(value) in (list, tuple, dict):
                pending += value.values() if type(value) is dict else value
            yield value


def _can_change(part: Any) -> bool:
    return type(part) in (list, dict, set) or (type(part) is np.ndarray and part.flags.writeable)
