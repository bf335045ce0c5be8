"""The warning for a function that keeps being traced again."""

import reprlib
import warnings
from collections import Counter
from typing import Any

from lazytensor.errors import user_line
from lazytensor.programs.calls import CallArguments
from lazytensor.statics import Static

# A handful of settings, or of batch sizes, is normal. Shapes get more room, since they share kernels.
_ALLOWED = {"static": 8, "captured": 8, "nesting": 16, "shape": 24}
_FIXES = {
    "static": "Python ints, bools and strings are static: pass a varying number as np.int64(n) or a float",
    "captured": "Only numbers that shape nothing, and arrays of one shape, can change without that",
    "nesting": "Keep the nesting the same, and pass a list of numbers as an array",
    "shape": "Pad to a few sizes, or use lt.compile with a named size",
}


class RetraceWatch:
    """Counts a function's traces by cause, and warns once when one cause keeps coming back."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._counts: Counter[str] = Counter()
        self._previous: Any = None
        self._warned = False
        self.traces = 0

    def note(self, call: CallArguments, captured_change: str | None) -> None:
        self.traces += 1
        previous, self._previous = self._previous, (call.nesting, call.kinds)
        if previous is None or self._warned:
            return
        found = ("captured", captured_change) if captured_change else _difference(call, *previous)
        if found is None:
            return
        kind, cause = found
        self._counts[kind] += 1
        if self._counts[kind] >= _ALLOWED[kind]:
            self._warned = True
            file, line = user_line() or ("<unknown>", 0)
            message = (
                f"{self._name} was retraced {self._counts.total()} times, which is slow, most recently "
                f"because {cause}. {_FIXES[kind]}"
            )
            warnings.warn_explicit(message, UserWarning, file, line)


def _difference(call: CallArguments, nesting: Any, kinds: tuple[Any, ...]) -> tuple[str, str] | None:
    if nesting != call.nesting:
        return "nesting", "the number or nesting of its arguments changed"
    for name, leaf, now, before in zip(call.leaf_names(), call.leaves, call.kinds, kinds, strict=True):
        if now != before and not isinstance(leaf, Static):
            return "shape", f"the shape or dtype of argument {name!r} changed"
        if now != before:
            return "static", f"the static argument {name!r} changed to {reprlib.repr(leaf.value)}"
    return None
