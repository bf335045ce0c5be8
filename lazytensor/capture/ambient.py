"""Print options and warning filters that traced code sets, for the calls that it leaves until run time."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np


class Ambient:
    def __init__(self) -> None:
        self._options, self._filters = dict(np.get_printoptions()), list(warnings.filters)
        self.sets_filters = False  # an import may add some too

    def kept(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, under what has been set since tracing began."""
        options: Any = {key: x for key, x in np.get_printoptions().items() if x != self._options[key]}
        filters: Any = warnings.filters if self.sets_filters and warnings.filters != self._filters else []
        filters = filters[: max(len(filters) - len(self._filters), 1)]
        if not (options or filters):
            return function

        def call(*args: Any, **kwargs: Any) -> Any:
            with (
                np.printoptions(**options),
                warnings.catch_warnings() if filters else contextlib.nullcontext(),
            ):
                for action, message, category, module, line in reversed(filters):
                    patterns = [getattr(x, "pattern", x) or "" for x in (message, module)]
                    warnings.filterwarnings(action, patterns[0], category, patterns[1], line)
                return function(*args, **kwargs)

        return call
