"""The kernel cache, as users see it."""

import contextlib
from typing import NamedTuple

from lazytensor import settings
from lazytensor.errors import LazyTensorError
from lazytensor.runtime import loader, store

__all__ = ["clear", "info"]


class CacheInfo(NamedTuple):
    """What is on the disk, and how many kernels this process has `compiled` and `loaded` from there."""

    directory: str
    entries: int
    bytes: int
    limit: int
    compiled: int
    loaded: int


def info() -> CacheInfo:
    """Where the cache is, how full it is, and what this process has got from it."""
    directory = settings.cache_dir()
    entries = size = 0
    with contextlib.suppress(OSError), store.opened(directory) as folder:
        entries, size = folder.usage()
    counts = loader.counts
    return CacheInfo(str(directory), entries, size, settings.cache_bytes(), counts.compiled, counts.loaded)


def clear() -> None:
    """Remove every cached kernel. Other files stay, and programs that are running go on working."""
    loader.forget()
    directory = settings.cache_dir()
    try:
        with store.opened(directory) as folder:
            folder.clear()
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise LazyTensorError(f"cannot clear the cache in {directory}: {error.strerror or error}") from None
