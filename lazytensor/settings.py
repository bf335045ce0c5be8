"""The environment variables that lazytensor obeys. Each is read when asked for; an empty one is unset."""

import operator
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, SupportsIndex

from lazytensor import system
from lazytensor.errors import LazyTensorError

Backend = Literal["auto", "c", "numpy"]

_BACKENDS: dict[str, Backend] = {"": "auto", "auto": "auto", "c": "c", "numpy": "numpy"}
_DEFAULT_CACHE_BYTES = 1 << 30
_SIZE = r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:e\+?\d{1,2})?) *(?:(?P<prefix>[kmgt])(?P<suffix>ib?|b)?|b)?"

_chosen_threads: int | None = None


class _Share(threading.local):
    threads: int | None = None


_share = _Share()


class SettingError(LazyTensorError, ValueError):
    """An environment variable holds something that it cannot mean."""

    @classmethod
    def about(cls, variable: str, expected: str) -> "SettingError":
        return cls(f"{variable} is {os.environ.get(variable)!r}; set it to {expected}, or unset it")


def _read(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def backend() -> Backend:
    """What runs graphs: `LAZYTENSOR_BACKEND`, in any letter case."""
    choice = _BACKENDS.get(_read("LAZYTENSOR_BACKEND").lower())
    if choice is None:
        raise SettingError.about("LAZYTENSOR_BACKEND", "auto, c or numpy")
    return choice


def poisons() -> bool:
    """Whether plans poison their memory and check its guard bytes: `LAZYTENSOR_POISON`."""
    if (text := _read("LAZYTENSOR_POISON")) not in ("", "0", "1"):
        raise SettingError.about("LAZYTENSOR_POISON", "0 or 1")
    return text == "1"


def compiler_command() -> tuple[str, ...]:
    """The words of `CC`, split as a shell would split them. Empty when it is not set."""
    text = _read("CC")
    if not text:
        return ()
    if os.path.isfile(text):  # a path with spaces or quotes in it needs no quoting
        return (text,)
    try:
        return system.command_words(text)
    except ValueError:
        raise SettingError.about("CC", "a C compiler's command with every quote closed") from None


def cache_dir() -> Path:
    """Where kernels are kept: `LAZYTENSOR_CACHE_DIR`, or the user's cache folder."""
    folder = (
        os.environ["LAZYTENSOR_CACHE_DIR"] if _read("LAZYTENSOR_CACHE_DIR") else system.user_cache_folder()
    )
    return Path(os.path.expanduser(folder)).absolute()


def cache_bytes() -> int:
    """How much the cache may hold. As in `du`, `1M` and `1MiB` are 1024**2 bytes and `1MB` is 1000**2."""
    text = _read("LAZYTENSOR_CACHE_BYTES").lower().replace("_", "")
    if not text:
        return _DEFAULT_CACHE_BYTES
    size = re.fullmatch(_SIZE, text) if len(text) < 100 else None
    if size is None:
        raise SettingError.about("LAZYTENSOR_CACHE_BYTES", "a size such as 1000000, 500M or 2GiB")
    power = "kmgt".index(size["prefix"]) + 1 if size["prefix"] else 0
    return int(float(size["number"]) * (1000 if size["suffix"] == "b" else 1024) ** power)


def set_num_threads(n: SupportsIndex | None) -> None:
    """Use at most `n` threads from the next call on; `None` restores the default. Results do not change."""
    global _chosen_threads
    if n is not None:
        if isinstance(n, bool) or not hasattr(n, "__index__"):
            raise TypeError(f"set_num_threads takes a whole number, not {n!r}")
        n = operator.index(n)
        if n < 1:
            raise ValueError(f"set_num_threads needs at least 1 thread, not {n}")
    _chosen_threads = n


@contextmanager
def sharing_threads(calls: int) -> Iterator[None]:
    """In this thread, keep to an equal share of the threads among so many calls that run at once."""
    previous, _share.threads = _share.threads, max(1, num_threads() // calls)
    try:
        yield
    finally:
        _share.threads = previous


def chosen_threads() -> int | None:
    """This thread's share, or what `set_num_threads` was given. Unlike the environment, it is cheap."""
    return _share.threads or _chosen_threads


def default_threads() -> int:
    """`LAZYTENSOR_NUM_THREADS`, else `OMP_NUM_THREADS`, else the CPUs that this process may use."""
    for variable in ("LAZYTENSOR_NUM_THREADS", "OMP_NUM_THREADS"):
        if text := _read(variable):
            # OpenMP takes a count for each level of nesting, outermost first.
            counts = re.fullmatch(r"\+?0*([1-9]\d{0,8})(?: *, *\d*)*", text)
            if counts is None:
                raise SettingError.about(variable, "a whole number of threads, 1 or more")
            return int(counts[1])
    return system.available_cpus()


def num_threads() -> int:
    """The most threads that one call may use."""
    return chosen_threads() or default_threads()
