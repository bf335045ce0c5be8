"""A Plan as JSON. It names its kernels, host operations and errors, and holds no code."""

import base64
import builtins
import dataclasses
import json
from collections import ChainMap
from typing import Any, NoReturn

import numpy as np

from lazytensor.errors import LazyTensorError
from lazytensor.graph.array_ops import ARRAY_OPS, ArrayOp, NumpyCall
from lazytensor.graph.effects import DRAW, HOST_CALL
from lazytensor.runtime import plan as records
from lazytensor.runtime.plan import HostFailure, Plan, Source

_OPS = ChainMap(ARRAY_OPS, {op.name: op for op in (HOST_CALL, DRAW)})
_RECORDS: dict[str, Any] = {
    x.__name__: x for x in (*vars(records).values(), NumpyCall) if hasattr(x, "_fields")
}
_ERRORS: dict[str, Any] = vars(builtins) | {
    x.__name__: x for x in (HostFailure, LazyTensorError, np.linalg.LinAlgError)
}


class KernelMissing(LookupError):
    """A stored plan needs a kernel that has left the cache, and cannot render it."""


def encoded(plan: Plan) -> bytes:
    """Raises TypeError for a plan with something that has no name in other processes."""
    return json.dumps(_data(plan), separators=(",", ":")).encode()


def decoded(contents: bytes) -> Plan:
    plan: Plan = _value(json.loads(contents))
    return plan


def _data(value: Any) -> Any:
    """Everything but numbers and text is a list that starts with its kind."""
    kind = type(value)
    if value is None or kind in (int, float, bool, str):
        return value
    if kind is Source:
        return ["Source", value.digest, value.symbol]
    if kind is tuple or _RECORDS.get(kind.__name__) is kind:
        return [kind.__name__, *map(_data, value)]
    if isinstance(value, np.dtype):
        return ["dtype", value.char]
    if kind is np.ndarray:
        return ["array", value.dtype.char, base64.b64encode(value.tobytes()).decode()]
    if kind is ArrayOp and value.name in _OPS and _OPS[value.name].numpy is value.numpy:
        return ["op", value.name, value.unsplit]
    if isinstance(value, type) and _ERRORS.get(name := value.__name__) is value:
        return ["error", name]
    raise TypeError(f"a stored plan cannot hold {value!r}")


def _value(data: Any) -> Any:
    if type(data) is not list:
        return data
    match data:
        case ["tuple", *items]:
            return tuple([_value(item) if type(item) is list else item for item in items])
        case ["Source", digest, symbol]:
            return Source(digest, symbol, _missing)
        case ["dtype", code]:
            return np.dtype(code)
        case ["array", code, text]:
            return np.frombuffer(base64.b64decode(text), code).copy()
        case ["op", name, unsplit]:
            return dataclasses.replace(_OPS[name], unsplit=unsplit)
        case ["error", name]:
            return _ERRORS[name]
    return _RECORDS[data[0]](*map(_value, data[1:]))


def _missing() -> NoReturn:
    raise KernelMissing
