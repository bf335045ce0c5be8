"""`lazytensor doctor` and `lazytensor cache`: what this machine gives lazytensor to work with."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator

import numpy as np

from lazytensor import backends, settings, system
from lazytensor.backends.reports import in_units
from lazytensor.errors import LazyTensorError
from lazytensor.graph import build
from lazytensor.graph.dtypes import FLOAT64
from lazytensor.graph.graph import Graph
from lazytensor.runtime import cache, compiler, loader, target
from lazytensor.version import VERSION


def examine() -> Iterator[tuple[str, str | LazyTensorError]]:
    """Each topic with what was found, or with the fault that was. One fault does not hide the next."""
    checks: dict[str, Callable[[], str]] = {
        "lazytensor": lambda: f"{VERSION}, on Python {platform.python_version()} and NumPy {np.__version__}",
        "processor": _processor,
        "threads": lambda: str(settings.num_threads()),
        "backend": settings.backend,
        "compiler": _compiler,
        "test kernel": _test_kernel,
        "cache": _cache,
        "graphviz": lambda: shutil.which("dot") or "not found; install Graphviz for SVG and PNG pictures",
    }
    for topic, check in checks.items():
        try:
            yield topic, check()
        except LazyTensorError as fault:
            yield topic, fault


def cache_facts() -> list[tuple[str, str]]:
    info = cache.info()
    sizes = [("size", in_units(info.bytes)), ("limit", in_units(info.limit))]
    return [("directory", info.directory), ("entries", str(info.entries)), *sizes]


def _processor() -> str:
    host = target.host()
    fused = "with" if host.has_fma else "without"
    return f"{target.processor().family}, {8 * host.vector_bytes}-bit vectors, {fused} fused multiply-add"


def _compiler() -> str:
    found = compiler.find()
    return found.name if found else f"not found; {compiler.HOW_TO_INSTALL}"


def _test_kernel() -> str:
    if settings.backend() == "numpy" or (settings.backend() == "auto" and compiler.find() is None):
        return "none: NumPy runs every graph"
    data = np.arange(100.0)
    x = build.placeholder(data.shape, FLOAT64)
    graph = Graph([build.reduce("add", build.apply("multiply", x, x), [0])])
    [total] = backends.prepare(graph, backend="c").run(data)
    if total.item() != data @ data:
        raise LazyTensorError(f"a sum of squares came to {total.item()}, not {data @ data}: try another CC")
    return "runs and gives the right answer"


def _cache() -> str:
    info = cache.info()
    usage = f"{info.directory}: {info.entries} entries, {in_units(info.bytes)} of {in_units(info.limit)}"
    nearest = info.directory
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if system.forbids_execution(nearest):
        raise LazyTensorError(f"{info.directory} is mounted noexec. {loader.MOVE_THE_CACHE}")
    if os.path.isdir(nearest) and os.access(nearest, os.W_OK):
        return usage
    return f"{usage}; not writable, so set LAZYTENSOR_CACHE_DIR to keep new kernels"
