"""Print options, warning filters, error modes and precisions: what calls read without being given it."""

from __future__ import annotations

import contextlib
import operator
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lazytensor.capture.guards import Guards

_PRECISIONS: dict[str, Callable[[], Any]] = {
    "decimal": lambda: operator.attrgetter("prec", "rounding")(sys.modules["decimal"].getcontext()),
    "mpmath": lambda: sys.modules["mpmath"].mp.prec,
}


class _Setter:
    def __set__(self, _: Any, modes: tuple[tuple[str, Any], ...]) -> None:
        np.seterr(**dict(modes))


class _Settings:
    """With these, `np.seterr` is an assignment, which is merged and stored like any other."""

    __name__, seterr = "np", _Setter()


SETTINGS = _Settings()


class Ambient:
    def __init__(self) -> None:
        self._options, self._filters = dict(np.get_printoptions()), list(warnings.filters)
        self.sets_filters = False  # an import may add some too
        self.first_modes = self.modes = np.geterr()  # outside any `np.errstate` of the traced code

    def guard_print_options(self, guards: Guards) -> None:
        guards.require(f"{guards.constant(np.get_printoptions)}() == {guards.constant(self._options)}")

    def guard_modes(self, guards: Guards) -> None:
        guards.require(f"{guards.constant(np.geterr)}() == {guards.constant(self.first_modes)}")

    def guard_precision(self, guards: Guards, packages: Iterable[str]) -> None:
        for read in filter(None, map(_PRECISIONS.get, packages)):
            guards.require(f"{guards.constant(read)}() == {guards.constant(read())}")

    def restore(self) -> None:
        if self.modes != self.first_modes:
            np.seterr(**self.first_modes)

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
