"""Finding a run-time number, or a tuple of those, among the keys of a dict or the members of a set."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import numpy as np

from lazytensor.capture import lists, members
from lazytensor.capture.branches import branch
from lazytensor.capture.session import active
from lazytensor.capture.values import is_number
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Input
from lazytensor.tensor.tensor import Tensor, is_known, node_of

_MAX_UNROLLED_KEYS = 32


def is_searched(owner: Any, key: Any) -> bool:
    """Whether the key is traced, and no unrolling would tell it, or the keys are too many for that."""
    traced = [node_of(x) for x in _row(key) if isinstance(x, Tensor) and not is_known(x)]
    if not traced or not all(map(is_number, _row(key))):
        return False
    leaves = [x for x in topological_order(traced) if isinstance(x, Input) and x.value is None]
    constants = active().unrollable.union([x.node for x in active().outer.inputs if not x.node.shape])
    return not constants.issuperset(leaves) or len(owner) > _MAX_UNROLLED_KEYS


def look_up(owner: dict[Any, Any], key: Any, found: Callable[[Any], Any], missing: Callable[[], Any]) -> Any:
    """`found(k)` for the key k that equals this one, or else `missing()`."""
    if not (known := _like(members.unordered_keys(owner), key)):
        return missing()
    position, is_there = _search(known, key)
    values = list(map(found, known))
    return branch(is_there, lambda: lists.pick(values, position, "a key of a dict or set"), missing)


def holds(owner: Any, key: Any) -> Any:
    """`key in owner`."""
    known = _like(members.unordered_keys(owner) if isinstance(owner, dict) else list(owner), key)
    return bool(known) and _search(known, key)[1]


def _row(key: Any) -> Any:
    return key if isinstance(key, tuple) else (key,)


def _like(keys: Sequence[Any], wanted: Any) -> list[Any]:
    kind = isinstance(wanted, tuple), len(_row(wanted))
    found = [x for x in keys if (isinstance(x, tuple), len(_row(x))) == kind]
    return [x for x in found if all(isinstance(part, Number | np.bool) for part in _row(x))]


def _search(known: Sequence[Any], key: Any) -> tuple[Any, Any]:
    """The position of the key, and whether it is there. Each part narrows the rank of those before it."""
    columns = [np.array(x) for x in zip(*map(_row, known), strict=True)]
    for keys, part in zip(zip(*map(_row, known), strict=True), _row(key), strict=True):
        _check_exact(keys, part)
    ranks: Any = np.zeros(len(known), np.int64)
    rank: Any = 0
    for column, part in zip(columns, _row(key), strict=True):
        values, own = np.unique(column, return_inverse=True)
        codes, ranks = np.unique(ranks * len(values) + own, return_inverse=True)
        code = rank * len(values) + np.searchsorted(values[:-1], part)
        rank = code if len(codes) == codes[-1] + 1 else np.searchsorted(codes[:-1], code)
        rank = np.minimum(rank, len(codes) - 1)
    position = Tensor(node_of(np.argsort(ranks)))[rank]
    tests = [Tensor(node_of(x))[position] == part for x, part in zip(columns, _row(key), strict=True)]
    return position, functools.reduce(operator.and_, tests)


def _check_exact(keys: Sequence[Any], wanted: Any) -> None:
    """Python compares ints with floats exactly, where NumPy rounds them."""
    kinds = {x.dtype.kind if isinstance(x, Tensor) else np.asarray(x).dtype.kind for x in (*keys, wanted)}
    if "f" in kinds and not kinds.isdisjoint("iu") and any(2**53 <= abs(x) < math.inf for x in keys):
        raise LazyTensorError(
            f"{user_line()}: compiled code cannot search keys past 2**53 where ints meet floats. Use one type"
        )
