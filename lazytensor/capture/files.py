"""Files that a call opens for writing. A trial must not empty one, nor a later read miss what it holds."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Sequence
from typing import Any

from lazytensor.capture.callables import package_of
from lazytensor.capture.plain import Handle
from lazytensor.capture.session import Session

PLAIN = ("io", "builtins", "pathlib")  # the packages whose files can be flushed at any time
_OPENERS = (*PLAIN, "codecs", "gzip", "bz2", "lzma", "tarfile", "zipfile", "h5py")
_NAMES = ("open", "GzipFile", "ZipFile", "File")
_SAVERS = frozenset("save savez savez_compressed savetxt tofile dump savemat savefig imsave".split())  # noqa: SIM905


def _with_path(function: Any, args: Sequence[Any]) -> Sequence[Any]:
    """The arguments, with the path first."""
    owner = getattr(function, "__self__", None)
    return (owner, *args) if isinstance(owner, os.PathLike) else args


def opens_for_writing(function: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    mode = kwargs.get("mode", (*_with_path(function, args), "r", "r")[1])
    is_opener = name.endswith("Path.open") or (name in _NAMES and package_of(function) in _OPENERS)
    return is_opener and isinstance(mode, str) and not set(mode).isdisjoint("wax+")


def is_saver(package: str, name: str) -> bool:
    """Whether it writes a file and gives None, so that it needs no trial even if its result is used."""
    is_known = package in ("numpy", "scipy", "matplotlib", "pickle", "json", "torch")
    return is_known and name.rpartition(".")[2] in _SAVERS


def on_a_copy(session: Session, function: Any, name: str) -> Callable[..., Any]:
    """That opener, on a temporary file. It has the real one's contents if they might be read."""

    def call(*args: Any, **kwargs: Any) -> Any:
        import tempfile  # slow to import

        path, *rest = _with_path(function, args) or [
            kwargs.pop(next(x for x in ("file", "filename", "name") if x in kwargs))
        ]
        if not isinstance(path, str | os.PathLike):
            return function(path, *rest, **kwargs)
        folder = session.afterwards.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        copy, mode = os.path.join(folder, "trial"), kwargs.get("mode", rest[0] if rest else "")
        if "+" in mode and "w" not in mode:
            with contextlib.suppress(FileNotFoundError):
                shutil.copyfile(path, copy)
        opened = (open if name.endswith("Path.open") else function)(copy, *rest, **kwargs)
        session.afterwards.callback(opened.close)
        return opened

    return call


def may_name_one(first: Any) -> bool:
    """Whether a call with this first argument may open a file, unlike a method of one that is open."""
    return type(first) is not Handle or isinstance(first.example, str | os.PathLike)


def is_file(*values: Any) -> bool:
    """Whether one of them is the path of a file that exists."""
    paths = [x.example if type(x) is Handle else x for x in values]
    return any(isinstance(x, str | os.PathLike) and os.path.isfile(x) for x in paths)


def after_flushing(writers: Sequence[Handle], function: Callable[..., Any]) -> Callable[..., Any]:
    """Python closes a file when its last name goes, which a run does only at its end."""

    def call(*args: Any, **kwargs: Any) -> Any:
        for writer in writers:
            if writer.value is not None and not writer.value.closed:
                writer.value.flush()
        return function(*args, **kwargs)

    return call
