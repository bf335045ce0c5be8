"""Ways to run a graph: as generated C, or on the NumPy reference evaluator."""

import functools
import warnings
from collections.abc import Sequence

from lazytensor import settings
from lazytensor.backends.executable import CompiledExecutable, Executable, Strides
from lazytensor.errors import user_line
from lazytensor.graph.dtypes import Array
from lazytensor.graph.graph import Graph
from lazytensor.passes import optimize
from lazytensor.passes.complex_parts import has_complex, split_complex
from lazytensor.runtime import compiler

__all__ = ["Executable", "optimized", "prepare"]


def prepare(
    graph: Graph, strides: Strides | None = None, backend: str | None = None, written: Sequence[int] = ()
) -> Executable:
    """Optimise a graph without named sizes, for inputs with these strides in bytes, or else in C order.

    The last outputs, one for each of `written`, are not returned but stored in the inputs at those
    positions. The caller makes sure that these are writable, and overlap no input, not even themselves.
    """
    backend = backend or _chosen_backend()
    return _executable(optimized(graph, backend), strides, backend, written)


def optimized(graph: Graph, backend: str | None = None) -> Graph:
    """The graph after the passes. Constants fold to the very bits that the backend would compute."""

    def run(constants: Graph) -> list[Array]:
        return list(_executable(constants, None, backend or _chosen_backend()).run())

    return optimize(graph, run)


def _executable(
    graph: Graph, strides: Strides | None, backend: str, written: Sequence[int] = ()
) -> Executable:
    if backend != "c":
        return Executable(graph, written)
    real = optimized(split_complex(graph), backend) if has_complex(graph) else graph
    return CompiledExecutable(real, strides, written, given=graph)


def _chosen_backend() -> str:
    backend = settings.backend()
    if backend != "auto":
        return backend
    if compiler.find() is not None:
        return "c"
    _warn_of_no_compiler()
    return "numpy"


@functools.cache
def _warn_of_no_compiler() -> None:
    message = (
        f"lazytensor found no C compiler, so NumPy runs its graphs. For speed, {compiler.HOW_TO_INSTALL}."
    )
    warnings.warn_explicit(message, RuntimeWarning, *(user_line() or ("lazytensor", 0)))
