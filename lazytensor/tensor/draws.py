"""Which callables draw from NumPy's or Python's generators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lazytensor.tensor.host_calls import host_call

_GENERATORS = frozenset(
    [("numpy.random._generator", "Generator"), ("numpy.random.mtrand", "RandomState"), ("random", "Random")]
)
_ALIASES = ("sample", "ranf")
_FUNCTIONS = frozenset(("default_rng", "seed", "set_state", "get_state", *_ALIASES))


def _is_generator_class(kind: Any) -> bool:
    return isinstance(kind, type) and (kind.__module__, kind.__name__) in _GENERATORS


def is_generator(value: Any) -> bool:
    return _is_generator_class(type(value))


def is_draw(function: Any) -> bool:
    """Whether it is a generator's method or class, or a function of `np.random` or `random`."""
    name = getattr(function, "__name__", "_")
    if is_generator(getattr(function, "__self__", None)):
        return not name.startswith("_")
    module = getattr(function, "__module__", None)
    is_numpys = isinstance(module, str) and module.startswith("numpy.random")
    return _is_generator_class(function) or (is_numpys and name in _FUNCTIONS)


def draw(
    function: Callable[..., Any], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
) -> Any:
    """Record the call of a function that `is_draw`. Each run makes it on that generator's own state."""
    import numpy.random.mtrand  # slow to import

    from lazytensor.tensor import sampling

    name, kwargs = function.__name__, kwargs or {}
    if is_generator(generator := getattr(function, "__self__", None)):
        return sampling.called(generator, name, args, kwargs)
    if isinstance(function, type) or name == "default_rng":
        return sampling.made(function, args, kwargs)
    if name in ("seed", "set_state"):
        return host_call(function, args, kwargs, name=f"np.random.{name}")
    return sampling.called(
        numpy.random.mtrand._rand, "random_sample" if name in _ALIASES else name, args, kwargs
    )
