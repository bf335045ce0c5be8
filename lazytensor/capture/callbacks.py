"""Host calls that call the user's functions back. Each run makes those again, closed over its own values."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence
from types import CellType
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import host, journal
from lazytensor.capture.plain import Walked
from lazytensor.capture.recipes import Recipe, Recipes, Run
from lazytensor.capture.session import active
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.host_calls import name_of
from lazytensor.tensor.tensor import Tensor


class _Snapshot(Recipes):
    """Values as they are at this point of the program, when the caller's arrays have not been written yet."""

    def reference(self, source: Any, value: Any) -> Recipe:
        self._session.outer.pin(value, source)
        return lambda run: value

    def _callers(self, x: Tensor) -> None:
        return None

    def _recipe(self, value: Any, key: int) -> Recipe:
        if type(value) is np.ndarray and self._session.present(value) is value:
            now = value.copy(order="K")
            return lambda run: now.copy(order="K")
        if type(value) is list and id(value) in self._session.outer.copies:
            return self._sequence(value, key)
        return super()._recipe(value, key)


def _contents(value: Any) -> list[Any]:
    """What a write to it would change."""
    if isinstance(value, np.ndarray):
        return [value.tobytes()]
    if isinstance(value, CellType):
        return [journal.Cell(value).get()]
    if isinstance(value, list | set | collections.deque):
        return list(value)
    entries = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return [part for entry in entries.items() for part in entry]


def _is_unchanged(value: Any, before: list[Any]) -> bool:
    after = _contents(value)
    return after == before if isinstance(value, np.ndarray) else [*map(id, after)] == [*map(id, before)]


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """As `host.call`, where some of the arguments may be Walked."""
    leaves, structure = tree.flatten((tuple(args), dict(kwargs)))
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, Walked)]
    if not places:
        return host.call(function, args, kwargs)
    recipes, name, line = _Snapshot(active()), name_of(function), user_line()
    make = recipes.of(tuple([leaves[at].__wrapped__ for at in places]))

    def run(values: Sequence[Any], others: list[Any]) -> Any:
        made = Run(list(map(np.array, values)), (), (), {})
        callbacks, rest = dict(zip(places, make(made), strict=True)), iter(others)
        before = [(value, _contents(value)) for value in made.made.values()]
        args, kwargs = structure.unflatten(
            [callbacks[at] if at in callbacks else next(rest) for at in range(structure.num_leaves)]
        )
        result = function(*args, **kwargs)
        if not all(_is_unchanged(*pair) for pair in before):
            raise LazyTensorError(
                f"{line}: {name} is a host call, and a function that it calls back writes to a variable, "
                "array or list of the compiled code. Have that function only return its result"
            )
        return result

    return host.call(run, (recipes.tensors, [x for x in leaves if not isinstance(x, Walked)]), {}, name)
