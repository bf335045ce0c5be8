"""Functions over Dask arrays. Dask itself is imported only when `jit` is called."""

import functools
from collections.abc import Callable
from typing import Any

from lazytensor.errors import LazyTensorError, user_line

__all__ = ["jit"]


def jit(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `fn` to run chunk by chunk on Dask arrays, whose first axis holds the rows.

    The result takes Dask arrays beside ordinary arguments, and returns Dask arrays, nested as `fn` nests its
    results. Rows may be mapped over or reduced. Any other use of that axis raises, naming the operation.
    """
    try:
        import dask.array
    except ImportError as error:
        raise ImportError(
            f"{user_line()}: lt.dask.jit needs Dask. Install it with: pip install 'dask[array,distributed]'"
        ) from error
    if dask.config.get("array.query-planning", None):
        raise LazyTensorError(
            f"{user_line()}: lt.dask.jit does not take Dask's experimental expression arrays. Turn off "
            "array.query-planning in Dask's configuration"
        )
    from lazytensor.dask.calls import DaskFunction

    function = DaskFunction(fn)

    @functools.wraps(fn, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(args, kwargs)

    return call


def __dir__() -> list[str]:
    return __all__
