"""Guards on the numbers within outer objects that only their own library reads, such as a spline."""

from __future__ import annotations

import array
import itertools
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import records
from lazytensor.capture.callables import Kind, kind_of, module_of, package_of
from lazytensor.capture.session import Session
from lazytensor.capture.values import ATOMS
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.tensor import Tensor
from lazytensor.tensor.versions import stamp

_BUFFERS = (array.array, bytearray, memoryview)
_COMPILED = ("scipy.sparse", "scipy.interpolate", "scipy.stats._distn", "scipy.stats._multivariate")
_MAX_DEPTH = 3


def is_librarys(value: Any) -> bool:
    return records.is_plain_class(type(value)) and not isinstance(value, type) and kind_of(value) is Kind.PURE


def is_compiled(value: Any) -> bool:
    """Matrices, splines and distributions have compiled methods too, which a Handle would lose."""
    return module_of(value).startswith(_COMPILED)


def may_move_on(value: Any) -> bool:
    """Whether a method may change it, as a solver's `step` does, or call the user back."""
    is_inert = is_compiled(value) and not module_of(value).startswith("scipy.sparse.linalg")
    return package_of(value) == "scipy" and is_librarys(value) and not is_inert


def _attributes(value: Any) -> list[Any]:
    return [getattr(value, name, None) for name in records.attribute_names(value)]


def _snapshot(value: Any, depth: int = 0) -> Any:
    if type(value) in ATOMS:
        return repr(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, _BUFFERS):
        return bytes(value)
    if depth < _MAX_DEPTH and isinstance(value, list | tuple | dict):
        parts = itertools.chain(*value.items()) if isinstance(value, dict) else value
        return [_snapshot(part, depth + 1) for part in parts]
    if depth < _MAX_DEPTH and is_librarys(value):
        return [_snapshot(part, depth + 1) for part in _attributes(value)]
    return type(value)


def snapshots(value: Any) -> dict[str, Any]:
    """One of each attribute."""
    return dict(zip(records.attribute_names(value), map(_snapshot, _attributes(value)), strict=True))


def guard(session: Session, value: Any) -> None:
    """Trace again when what `value` holds is no longer as it is now."""
    is_new = session.is_outer(value) and id(value) not in session.snapshots
    if is_new and (isinstance(value, _BUFFERS) or is_librarys(value)):
        guards, source = session.outer.guards, session.outer.sources[id(value)]
        now = session.snapshots[id(value)] = _snapshot(value)
        session.lessons.observe(source._replace(path=(source.path, _snapshot)), hash(repr(now)))
        guards.require(f"{guards.constant(_snapshot)}({source.name}) == {guards.constant(now)}")


def check_unwritten(session: Session, value: Any, depth: int = 0) -> None:
    """An object that the trace has made holds NumPy's arrays, which miss the writes of traced values."""
    own = _attributes(value) if is_librarys(value) else []
    for part in [*own, *tree.leaves([x for x in own if type(x) in (tuple, dict)], is_librarys)]:
        if depth < _MAX_DEPTH:
            check_unwritten(session, part, depth + 1)
        if type(part) is np.ndarray and isinstance(now := session.present(part), Tensor) and stamp(now):
            raise LazyTensorError(
                f"{user_line()}: this {type(value).__name__} would miss an earlier write to one of its "
                "arrays. Make a new one from the new values"
            )
