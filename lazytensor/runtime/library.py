"""Shared libraries in this process, opened through cffi."""

from typing import Any, NamedTuple

import _cffi_backend

from lazytensor import system

DECLARATION = "uintptr_t lt_export(int position);"

# What cffi's out-of-line ABI mode emits for DECLARATION. Parsing it at run time would import pycparser,
# which costs more than all the rest of a warm start.
ffi: Any = _cffi_backend.FFI(
    "lazytensor",
    _version=0x2601,
    _types=b"\x00\x00\x03\x0d\x00\x00\x07\x01\x00\x00\x00\x0f\x00\x00\x1a\x01",
    _globals=(
        b"\x00\x00\x00\x23lt_export",
        0,
    ),
)


class Library:
    """A library that ends in `exports.c.j2`. It is unloaded when the last reference to it goes.

    A `resident` one is never unloaded, not even at exit, when threads may still be running in it.
    """

    def __init__(self, path: str, resident: bool) -> None:
        self._handle = ffi.dlopen(path, system.library_flags(path, resident))

    def export(self, position: int) -> "Export":
        return Export(self._handle.lt_export(position), self)


class Export(NamedTuple):
    """The address of something in a library, which stays valid while this is kept."""

    address: int
    library: Library
