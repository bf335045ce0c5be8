"""A ufunc's `reduce`, `accumulate` and `outer`."""

from collections.abc import Callable
from typing import Any

# Each takes the ufunc, and then what NumPy's method of that name takes.
METHODS: dict[str, Callable[..., Any]] = {}
