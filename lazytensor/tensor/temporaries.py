"""Reference counts that show a Tensor to be a temporary, as in `(a + b).numpy()`.

Nobody can ask for such a Tensor's value again, so its result is handed over without the copy that
it would keep. It stays pending, so a wrong guess could only cost computing it again.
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


# An interpreter that does not count a variable's reference gets 0, which no Tensor has.
IN_METHOD, IN_ASARRAY, IN_ARGUMENTS = (
    temporary if temporary < named else 0
    for temporary, named in zip(_counts(None), _counts(_Probe()), strict=True)
)
