"""Lending kernels the very state of a NumPy or Python random generator, so that they draw its own numbers."""

from __future__ import annotations

import ctypes
import enum
import functools
import random
import struct
import threading
from typing import Any, NamedTuple

import numpy as np

from lazytensor import system


class Form(enum.IntEnum):
    """How functions/draw.c.j2 makes a number. Up to MASKED, it calls a function of NumPy's."""

    REAL = 0
    REAL_OF_1 = enum.auto()
    REAL_OF_2 = enum.auto()
    REAL_OF_3 = enum.auto()
    SINGLE = enum.auto()
    COUNT = enum.auto()
    BINOMIAL = enum.auto()
    BOUNDED = enum.auto()
    MASKED = enum.auto()
    UNIFORM = enum.auto()
    POLAR = enum.auto()
    LOGARITHM = enum.auto()
    PYTHON_UNIFORM = enum.auto()
    PYTHON_LOGARITHM = enum.auto()
    PYTHON_BOUNDED = enum.auto()
    PYTHON_GAUSS = enum.auto()
    PYTHON_NORMAL = enum.auto()

    @property
    def has_integer_ends(self) -> bool:
        return self in (Form.BOUNDED, Form.MASKED, Form.PYTHON_BOUNDED)

    @property
    def is_integer(self) -> bool:
        return self.has_integer_ends or self in (Form.COUNT, Form.BINOMIAL)


class Sampler(NamedTuple):
    form: Form
    symbol: str = ""  # in NumPy's C API for random numbers, after `random_`

    @property
    def is_available(self) -> bool:
        if self.form >= Form.PYTHON_UNIFORM:
            return _twister_offset() is not None
        if self.form == Form.POLAR:
            return _spare_offset() is not None
        return not self.symbol or bool(_exported(self.symbol))


class _Spare(ctypes.Structure):
    """The second of a pair of normal variates."""

    _fields_ = (("is_there", ctypes.c_int), ("value", ctypes.c_double))


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_python_lock = threading.RLock()  # Python's generators count on the GIL, which kernels do not hold
system.at_fork(after_in_child=lambda: _python_lock._at_fork_reinit())  # type: ignore[attr-defined]


def bit_generator_of(generator: Any) -> Any:
    return (
        generator._bit_generator if isinstance(generator, np.random.RandomState) else generator.bit_generator
    )


class NumpyLoan:
    """A Generator or RandomState, locked as its own methods would lock it."""

    def __init__(self, generator: Any) -> None:
        self._generator, self._addresses = generator, list[tuple[int, int]]()
        self.rank = id(bit_generator_of(generator))
        self._source: tuple[Any, int] = None, 0

    def add(self, slot: int, sampler: Sampler) -> None:
        if sampler.form == Form.POLAR:
            self._addresses.append((2 * slot, id(self._generator) + (_spare_offset() or 0)))
        else:
            self._addresses.append((2 * slot, _exported(sampler.symbol) if sampler.symbol else 0))

    def take(self, words: Any) -> Any:
        source, state = self._source
        if source is not (now := bit_generator_of(self._generator)):
            source, state = self._source = now, _pointer_in(now.capsule, b"BitGenerator")
        for at, address in self._addresses:
            words[at], words[at + 1] = address, state
        source.lock.acquire()
        return source

    def give_back(self, taken: Any) -> None:
        taken.lock.release()


class PythonLoan:
    """A `random.Random`. Its spare normal variate is an attribute, which is copied in and out."""

    rank = 0

    def __init__(self, generator: Any) -> None:
        self._generator, self._slots, self._spare = generator, list[int](), _Spare()

    def add(self, slot: int, sampler: Sampler) -> None:
        self._slots.append(2 * slot)

    def take(self, words: Any) -> None:
        spare, state = ctypes.addressof(self._spare), id(self._generator) + (_twister_offset() or 0)
        for at in self._slots:
            words[at], words[at + 1] = spare, state
        _python_lock.acquire()
        value = self._generator.gauss_next
        self._spare.is_there, self._spare.value = value is not None, value or 0.0

    def give_back(self, taken: None) -> None:
        self._generator.gauss_next = self._spare.value if self._spare.is_there else None
        _python_lock.release()


@functools.cache
def _exported(symbol: str) -> int:
    """0 where this build of NumPy hides it."""
    try:
        library = ctypes.CDLL(np.random._generator.__file__)
        return ctypes.cast(library[f"random_{symbol}"], ctypes.c_void_p).value or 0
    except (OSError, AttributeError):
        return 0


def _offset_of(contents: bytes, holder: object) -> int | None:
    """Where an object has these bytes. Without them, host calls draw from such a generator."""
    found = ctypes.string_at(id(holder), type(holder).__basicsize__).find(contents)
    return None if found < 0 else found


@functools.cache
def _spare_offset() -> int | None:
    probe = np.random.RandomState(0)
    probe.standard_normal()
    state: Any = probe.get_state()
    return _offset_of(bytes(_Spare(1, state[-1])), probe)


@functools.cache
def _twister_offset() -> int | None:
    probe = random.Random(0)
    probe.random()
    *words, position = probe.getstate()[1]
    return _offset_of(struct.pack("i624I", position, *words), probe)
