"""The kernel cache's folder: checked reads, atomic writes and eviction, without any lock.

A library is named by the hash of its contents. An entry is a small file, named by a source's key, that
says where in which library the source is. A plan is named by its graph's key. All are checked when read, so
whatever state the folder is in, the worst outcome is a miss.

A `.template` is one of the templates for C as Python bytecode, so that no later process parses it. A
`.partial` is a file being written. One that a killed process left goes after an hour, at the next listing.
"""

import contextlib
import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from lazytensor import system

_SUBFOLDER = "kernels"
_ZIG = "zig"  # the libraries that Zig builds for itself, which are kept and evicted as a whole
_OUR_FILES = r"[0-9a-f]{40}\.(?:so|entry|plan|template|partial)"
_ABANDONED_NANOSECONDS = 3600 * 10**9
_MAX_FILE_BYTES = 256 << 20  # a larger one is damaged, and is not read

# Listing a large cache takes longer than compiling a kernel. So a sixteenth of any limit beyond
# this is kept free, and the folder is listed about sixteen times in the course of filling that margin.
_ALWAYS_LISTED_BYTES = 64 << 20


def digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:40]


class Entry(NamedTuple):
    """Which export of which library a source became."""

    library: str
    position: int

    def encode(self, key: str) -> bytes:
        text = f"{self.library} {self.position}"
        return f"{text} {digest(f'{key} {text}'.encode())}\n".encode()


class _File(NamedTuple):
    last_used: int
    name: str
    size: int


@contextlib.contextmanager
def opened(directory: Path, create: bool = False) -> Iterator["CacheFolder"]:
    """The store under a cache directory. Raises OSError if there is none, or others could change it."""
    folder = directory / _SUBFOLDER
    if create:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
    with system.held_folder(folder) as (descriptor, path):
        yield CacheFolder(descriptor, path)


class CacheFolder:
    """An open folder that only this user or root can change."""

    def __init__(self, descriptor: int | None, path: str) -> None:
        self._descriptor, self._path = descriptor, path

    def entry(self, key: str) -> Entry | None:
        """The entry for a key, if there is a sound one."""
        contents = self._read(f"{key}.entry")
        fields = re.match(rb"([0-9a-f]{40}) (\d{1,9}) ", contents)
        if fields is None:
            return None
        entry = Entry(fields[1].decode(), int(fields[2]))
        return entry if entry.encode(key) == contents else None

    def has_library(self, library: str) -> bool:
        """Whether a library is there, whole, and safe to load."""
        return digest(self._read(f"{library}.so")) == library

    def path_of(self, library: str) -> str:
        """A path to load a library from while the store is open."""
        return os.path.join(self._path, f"{library}.so")

    def mark_used(self, key: str, entry: Entry) -> None:
        """Put off the eviction of an entry and its library, unless the folder is read-only."""
        now = time.time_ns()
        with contextlib.suppress(OSError):
            for name in (f"{key}.entry", f"{entry.library}.so"):
                os.utime(self._at(name), ns=(now, now), dir_fd=self._descriptor)

    def add_library(self, library: str, contents: bytes) -> None:
        if not (system.IS_WINDOWS and self.has_library(library)):  # one that is loaded cannot be replaced
            self._write(f"{library}.so", contents)

    def remove_library(self, library: str) -> None:
        self._remove(f"{library}.so")

    def add_entry(self, key: str, entry: Entry) -> None:
        self._write(f"{key}.entry", entry.encode(key))
        self.mark_used(key, entry)

    def record(self, key: str, kind: Literal["plan", "template"]) -> bytes | None:
        """The plan or parsed template for a key, if there is a sound one."""
        checksum, _, contents = self._read(f"{key}.{kind}").partition(b"\n")
        if checksum != digest(key.encode() + contents).encode():
            return None
        with contextlib.suppress(OSError):
            os.utime(self._at(f"{key}.{kind}"), dir_fd=self._descriptor)
        return contents

    def add_record(self, key: str, kind: Literal["plan", "template"], contents: bytes) -> None:
        self._write(f"{key}.{kind}", digest(key.encode() + contents).encode() + b"\n" + contents)

    def zig_cache(self) -> str:
        """A folder for Zig's cache, marked as used. Raises OSError unless this user alone can change it."""
        path = os.path.join(os.path.realpath(self._path), _ZIG)
        Path(path).mkdir(0o700, exist_ok=True)
        if not (system.is_trusted(os.lstat(path)) and os.access(path, os.W_OK)):
            raise PermissionError(f"{path} is not this user's own")
        os.utime(path)
        return path

    def remove_zig_cache(self) -> None:
        import shutil

        shutil.rmtree(self._at(_ZIG), ignore_errors=True, dir_fd=self._descriptor)

    def usage(self) -> tuple[int, int]:
        """How many entries lead to a library, and the bytes of all our files."""
        files = self._files()
        names = {file.name for file in files}
        entries = [self.entry(name.removesuffix(".entry")) for name in names if name.endswith(".entry")]
        whole = sum(entry is not None and f"{entry.library}.so" in names for entry in entries)
        return whole, sum(file.size for file in files)

    def trim(self, limit: int, added_bytes: int) -> None:
        """Remove the least recently used files if the bytes just added may have passed the limit."""
        margin = max(limit - _ALWAYS_LISTED_BYTES, 0) // 16
        if int.from_bytes(os.urandom(8)) % (margin // 16 + 1) > added_bytes:
            return
        files = sorted(self._files())
        excess = sum(file.size for file in files) - (limit - margin)
        abandoned = time.time_ns() - _ABANDONED_NANOSECONDS
        for file in files:
            if excess > 0 or (file.name.endswith(".partial") and file.last_used < abandoned):
                self._remove(file.name)
                excess -= file.size

    def clear(self) -> None:
        """Remove all our files. A process that has loaded one keeps its mapping."""
        for file in self._files():
            self._remove(file.name)

    def _files(self) -> list[_File]:
        files = []
        ours = re.compile(_OUR_FILES)
        for name in filter(
            ours.fullmatch, os.listdir(self._path if self._descriptor is None else self._descriptor)
        ):
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(self._at(name), dir_fd=self._descriptor, follow_symlinks=False)
                if stat.S_ISREG(status.st_mode):
                    files.append(_File(status.st_mtime_ns, name, status.st_size))
        zig = os.path.join(self._path, _ZIG)
        with contextlib.suppress(FileNotFoundError):
            files.append(_File(os.lstat(zig).st_mtime_ns, _ZIG, _bytes_under(zig)))
        return files

    def _at(self, name: str) -> str:
        """What to call a file, beside `dir_fd=self._descriptor`."""
        return os.path.join(self._path, name) if self._descriptor is None else name

    def _open(self, name: str, flags: int) -> int:
        return os.open(self._at(name), flags | system.PLAIN_FILE_FLAGS, 0o644, dir_fd=self._descriptor)

    def _read(self, name: str) -> bytes:
        """A file's contents, or nothing if it is missing or another user could have written it."""
        with contextlib.suppress(OSError), open(name, "rb", buffering=0, opener=self._open) as file:
            status = os.fstat(file.fileno())
            if (
                stat.S_ISREG(status.st_mode)
                and system.is_trusted(status)
                and status.st_size <= _MAX_FILE_BYTES
            ):
                return file.readall()
        return b""

    def _write(self, name: str, contents: bytes) -> None:
        """Replace a file in one step. It is never changed in place, as a process may have it mapped."""
        partial = f"{os.urandom(20).hex()}.partial"
        try:
            with open(partial, "xb", opener=self._open) as file:
                file.write(contents)
            os.replace(
                self._at(partial), self._at(name), src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor
            )
        except BaseException:
            with contextlib.suppress(OSError):
                self._remove(partial)
            raise

    def _remove(self, name: str) -> None:
        if name == _ZIG:
            return self.remove_zig_cache()
        # Windows keeps a library for as long as any process has it loaded.
        with contextlib.suppress(OSError if system.IS_WINDOWS else FileNotFoundError):
            os.unlink(self._at(name), dir_fd=self._descriptor)


def _bytes_under(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
