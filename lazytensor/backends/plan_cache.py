"""Plans by the structure of the traced graph, so that a graph met before is not optimised or scheduled."""

import contextlib
import functools
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from lazytensor import settings, version
from lazytensor.backends import plan_format
from lazytensor.bounded_cache import BoundedCache
from lazytensor.graph.dtypes import Array
from lazytensor.runtime import store, target, templates
from lazytensor.runtime.executor import LoadedPlan
from lazytensor.runtime.plan import Plan

MAX_CACHED_NODES = 200_000
MAX_STORED_BYTES = 8 << 20  # of a plan's own constants, which would push many kernels out

recent: BoundedCache[Any] = BoundedCache(128, MAX_CACHED_NODES)
forget = recent.clear


def loaded(key: Hashable, nodes: int, lifted: Sequence[Array], make: Callable[[], LoadedPlan]) -> LoadedPlan:
    """The plan for `key`: from memory, else from the disk, else from `make`."""
    key = (key, target.host(), settings.poisons(), _code_fingerprint())
    found: LoadedPlan | None = recent.get(key)
    if found is None:
        name = store.digest(ascii(key).encode())
        found = _from_disk(name, lifted) or _to_disk(name, make())
        if not lifted and _own_bytes(found.plan) <= MAX_STORED_BYTES:  # no large array is kept alive
            recent.put(key, found, nodes)
    return found


def _from_disk(name: str, lifted: Sequence[Array]) -> LoadedPlan | None:
    contents = None
    with contextlib.suppress(OSError), store.opened(settings.cache_dir()) as folder:
        contents = folder.record(name, "plan")
    try:
        return LoadedPlan(plan_format.decoded(contents), lifted) if contents else None
    except plan_format.KernelMissing:
        return None


def _to_disk(name: str, found: LoadedPlan) -> LoadedPlan:
    if _own_bytes(found.plan) <= MAX_STORED_BYTES:
        with contextlib.suppress(OSError, TypeError), store.opened(settings.cache_dir()) as folder:
            folder.add_record(name, "plan", contents := plan_format.encoded(found.plan))
            folder.trim(settings.cache_bytes(), len(contents))
    return found


def _own_bytes(plan: Plan) -> int:
    return sum(constant.nbytes for constant in plan.constants if isinstance(constant, np.ndarray))


@functools.cache
def _code_fingerprint() -> str:
    """It changes with the compiler's own code, which it knows as Python does: by size and time."""

    def files(folder: str) -> Iterator[tuple[str, int, int]]:
        for entry in os.scandir(folder):
            if entry.name.endswith(".py"):
                yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns // 10**9
            elif entry.is_dir() and entry.name not in ("__pycache__", "templates"):
                yield from files(entry.path)

    code = sorted(files(os.path.dirname(version.__file__)))
    return store.digest(ascii((version.VERSION, templates.fingerprint(), code)).encode())
