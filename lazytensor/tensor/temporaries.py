"""Telling a Tensor that dies with the call, as in `(a + b).numpy()`, from one that has a name.

A named one keeps a copy of the value that it gives out, which doubles the writes to memory.
"""

import sys
from typing import Any

import numpy as np


class _Probe:
    def method(self) -> int:
        return sys.getrefcount(self)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(sys.getrefcount(self))


def reference_counts(arguments: tuple[Any, ...]) -> list[int]:
    return [sys.getrefcount(argument) for argument in arguments]


def _counts(probe: _Probe | None) -> list[int]:
    if probe is None:
        return [_Probe().method(), int(np.asarray(_Probe())), *reference_counts((_Probe(),))]
    return [probe.method(), int(np.asarray(probe)), *reference_counts((probe,))]


# A temporary's count in each place, or 0 where the interpreter counts no reference for a variable.
IN_METHOD, IN_ASARRAY, IN_ARGUMENTS = (
    temporary if temporary < named else 0
    for temporary, named in zip(_counts(None), _counts(_Probe()), strict=True)
)
