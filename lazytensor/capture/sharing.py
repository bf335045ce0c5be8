"""Objects that a library shares with the user. Writes cannot pass between the trace and the library."""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import mmap
import pickle
import queue
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any, Self

import numpy as np

from lazytensor import tree
from lazytensor.capture.aliases import Shared
from lazytensor.capture.arrays import base_of
from lazytensor.capture.callables import package_of, wraps_python
from lazytensor.capture.copied import identity
from lazytensor.capture.plain import Handle
from lazytensor.capture.session import Session
from lazytensor.capture.values import CONSTANTS
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor import versions
from lazytensor.tensor.aliasing import read_only
from lazytensor.tensor.tensor import Tensor

_MAX_SEARCHED = 2000


def _items(value: Any) -> list[Any]:
    return (
        list(value.values())
        if isinstance(value, dict)
        else list(value)
        if isinstance(value, list | tuple)
        else []
    )


def _references(holder: list[Any], at: int) -> int:
    return sys.getrefcount(holder[at])


def is_held(holder: list[Any]) -> bool:
    return _references(holder, 0) > _references([[]], 0)


def held_elsewhere(holder: list[Any], holders: int = 1, is_shared: bool = False) -> set[int]:
    """The ids of the parts of a result, in `holder`, that something else refers to. No name may hold them."""
    found, alone = set[int](), _references([[]], 0) + holders - 1
    for at in range(len(holder)):
        is_kept = is_shared or _references(holder, at) > alone
        if type(holder[at]) is np.ndarray and type(holder[at].base) is np.ndarray:
            views = sum(getattr(x, "base", None) is holder[at].base for x in holder)
            is_kept |= bool(held_elsewhere([holder[at].base], 1 + views))
        if isinstance(holder[at], np.ndarray):  # its memory may be a file's, or another object's
            is_kept |= _is_borrowed([base_of(holder[at]).base])
        if is_kept and isinstance(holder[at], dict | list | np.ndarray):
            found.add(id(holder[at]))
        found |= held_elsewhere(_items(holder[at]), 2, is_kept)
    return found


def _is_borrowed(owner: list[Any]) -> bool:
    """Whether more than the array leads to the object that owns its memory."""
    is_kept = _references(owner, 0) > _references([[]], 0) + 1
    return not isinstance(owner[0], CONSTANTS) and (is_kept or isinstance(owner[0], mmap.mmap | memoryview))


def protect(session: Session, seen: Any, real: Any, shared: set[int], name: str) -> None:
    """The trace has only a copy, `seen`, of what a host call gave, so it must not write to a shared part."""
    if id(real) in shared:
        reason = f"compiled code has only a copy of what {name} gives. Write to a copy, or reach it directly"
        if isinstance(seen, Tensor):
            read_only(seen, reason)
        else:
            session.borrowed[id(seen)] = seen, reason
    items = [seen[key] for key in real] if isinstance(real, dict) and isinstance(seen, dict) else _items(seen)
    for pair in zip(items, _items(real), strict=False):
        protect(session, *pair, shared, name)


def views_of(arrays: Mapping[Any, Any], result: Any) -> list[tuple[int, Any]]:
    """The position of each leaf of `result` that shows or holds one of these arrays, and that array's key."""
    return [
        (position, key)
        for position, leaf in enumerate(tree.leaves(result))
        for key, array in arrays.items()
        if type(array) is np.ndarray and not isinstance(leaf, CONSTANTS) and shows(leaf, array)
    ]


def _is_torchs(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ()))


def memory(value: Any) -> Any:
    """That of an array or a buffer of any library, as NumPy's array, or else None."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError, BufferError):
        if _is_torchs(value):
            return value.detach().numpy()
        return value if issubclass(type(value), np.ndarray) else np.frombuffer(memoryview(value), np.uint8)
    return None


def is_view_of(value: Any, array: Any) -> bool:
    return (own := memory(value)) is not None and bool(np.may_share_memory(own, array))


def shows(value: Any, array: Any) -> bool:
    """Whether an object holds a view of the array."""
    return any(is_view_of(x, array) for x in reached(value))


def link_view(session: Session, view: Any, array: Any, name: str) -> None:
    """A call was given a copy of `array`, so its `view` holds only until one of the two is written."""
    site = Shared(
        f"{user_line()}: {name} gives a view of its argument, and compiled code cannot pass {{}} between the "
        "two. Take the view by slicing, or add .copy()"
    )
    session.aliases.link(session.owner(view), session.owner(array), [site])


def link_parts(session: Session, part: Any, real: Any, given: Iterable[Any]) -> None:
    """A row of a view is one too, as is the array within it. `part` stands for the result `real`."""
    for whole in given if isinstance(real, np.ndarray) else ():
        if type(whole) is Handle and shows(whole.example, real):
            for other, sites in session.aliases.identities([whole]).values():
                if type(other) is not Handle:  # those share their memory in each run
                    session.aliases.link(session.owner(part), other, sites)


def read_once(session: Session, handle: Handle, key: Any, read: Callable[[], Any]) -> Any:
    """Two reads of an array that a result holds give one array, unless a call between may replace that."""
    found, depth = handle.held.get(key, (None, None))
    if depth == session.loop_depth and not session.journal.is_undone(found):
        return session.present(found)
    found, owner = read(), handle.example
    entries = owner if isinstance(owner, dict) else getattr(owner, "__dict__", ())
    is_stored = key in entries or (type(key) is int and isinstance(owner, list | tuple))  # and not made anew
    if handle.is_private and is_stored and isinstance(found, Tensor) and found.ndim:
        handle.held[key] = found, session.loop_depth
    return found


def check_parts(handle: Handle, attribute: str | None) -> None:
    """A use of a host call's result, or of one attribute of it, must not miss a write to a copy of that."""
    for name, part in handle.parts:
        if attribute in (None, name) and versions.stamp(part):
            raise LazyTensorError(
                f"{user_line()}: this would miss the earlier write to .{name} of a host call's result. Read "
                "that once into a variable, and go on with the variable"
            )


def check_unwritten(session: Session, given: Any) -> None:
    """A library's call that is made before each run misses what that run writes."""
    if label := first_written(session, given):
        raise LazyTensorError(
            f"{user_line()}: this reads through another library's object, which cannot see the earlier "
            f"write to {label}. Read that directly"
        )


def first_written(session: Session, given: Any) -> str | None:
    """The label of outer state within `given` that the trace has written to."""
    if not session.outer_writes:
        return None
    outer = session.outer
    owners = {key: x.label for x in outer.shadows.writes() for key in (id(x.owner), identity(x.owner))}
    owners |= {key: outer.objects[key][1].label for key, tail in outer.listings.tails.items() if tail}
    owners |= {id(x.original): x.source.label for x in outer.copies.values() if id(x.copy) in outer.lines}
    arrays = [(source.label, array) for source, array, is_written in outer.arrays() if is_written]
    for part in reached(given):
        shown = [x for x, array in arrays if is_view_of(part, array)]
        if label := owners.get(id(part)) or next(iter(shown), None):
            return label
    return None


class GeneratorStates:
    """Those of the global generators, and of any within `given`, as they are now."""

    def __init__(self, given: Any) -> None:
        legacy = functools.partial(np.random.get_state, legacy=False)
        self._ways: list[tuple[Callable[[], Any], Callable[[Any], Any]]] = [
            (random.getstate, random.setstate),
            (legacy, np.random.set_state),
        ]
        if own := getattr(torch := sys.modules.get("torch"), "default_generator", None):
            self._ways.append(_torchs(torch, own))
        if own := getattr(sys.modules.get("sympy.core.random"), "rng", None):
            self._ways.append((own.getstate, own.setstate))
        usual = len(self._ways)
        for part in reached(given):
            if issubclass(kind := type(part), np.random.Generator | np.random.BitGenerator):
                bits = getattr(part, "bit_generator", part)
                self._ways.append(
                    (functools.partial(getattr, bits, "state"), functools.partial(setattr, bits, "state"))
                )
                if type(seeds := bits.seed_seq) is np.random.SeedSequence:  # which counts its children
                    self._ways.append(_spawning(seeds))
            elif issubclass(kind, np.random.RandomState):
                self._ways.append((functools.partial(part.get_state, legacy=False), part.set_state))
            elif issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
                self._ways.append((part.getstate, part.setstate))
            elif kind is getattr(torch, "Generator", None):
                self._ways.append(_torchs(torch, part))
        self._states, self.has_own = [get() for get, _ in self._ways], len(self._ways) > usual

    def have_changed(self) -> bool:
        pairs = zip(self._ways, self._states, strict=True)
        return any(pickle.dumps(get()) != pickle.dumps(state) for (get, _), state in pairs)

    def restore(self) -> None:
        for (_, put), state in zip(self._ways, self._states, strict=True):
            put(state)


def _spawning(seeds: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    return lambda: seeds.__reduce__()[2], seeds.__setstate__


def _torchs(torch: Any, generator: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
    return lambda: generator.get_state().numpy(), lambda state: generator.set_state(torch.from_numpy(state))


@contextlib.contextmanager
def fresh_seeds() -> Iterator[list[int]]:
    """The seeds that NumPy takes from the system meanwhile, for generators that are given none."""
    module: Any = np.random.bit_generator
    seeds, usual = list[int](), module.randbits

    def randbits(count: int) -> int:
        seeds.append(usual(count))
        return seeds[-1]

    module.randbits = randbits
    try:
        yield seeds
    finally:
        module.randbits = usual if module.randbits is randbits else random.SystemRandom().getrandbits


class UndoneTrial:
    """Around a call on `given` that Python may not make, this puts generators and files back.

    Trials read on from one another, so files wait until the last attempt has ended.
    """

    def __init__(self, session: Session, given: Any, *, rewinds: bool) -> None:
        self._given, self._before, parts = given, GeneratorStates(given), list(reached(given))
        self._after: GeneratorStates | None = None
        self._queues = [(x, x.qsize()) for x in parts if issubclass(type(x), queue.Queue | queue.SimpleQueue)]
        self.reads_files = self.took_item = False
        self._places: list[tuple[io.IOBase, int | None]] = []
        files = [part for part in parts if rewinds and issubclass(type(part), io.IOBase)]
        wrapped = {id(part) for file in files for part in reached(file) if part is not file}
        for file in [file for file in files if id(file) not in wrapped]:  # which see to those within them
            with contextlib.suppress(OSError, ValueError):  # it is a pipe, or closed
                if file.readable():
                    if (key := (_seek, id(file))) not in session.trials:  # `tell` fails after a `next`
                        session.afterwards.callback(_seek, file, file.tell())
                    session.trials[key] = file
                    self._places.append((file, _place_in(file)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        own = set(map(id, tree.leaves(self._given)))  # any other may only happen to be within reach
        self.reads_files = any(id(x) in own or at is None or _place_in(x) != at for x, at in self._places)
        self.took_item = any(x.qsize() < size for x, size in self._queues)
        if self._before.have_changed():
            self._after = GeneratorStates(self._given)
            self._before.restore()

    def redo(self) -> bool:
        """Make its draws again, if the generators are where it found them."""
        if (self._after or self._before.has_own) and self._before.have_changed():
            return False
        if self._after:
            self._after.restore()
        return True


def reads_on(value: Any) -> bool:
    """Whether it is an iterator over a file that cannot be put back, as a pipe or one after `next` cannot."""
    files = [x for x in reached(value) if issubclass(type(x), io.IOBase) and x is not value]
    is_wrapper = isinstance(value, Iterator) and not isinstance(value, io.IOBase)
    return is_wrapper and any(_place_in(x) is None for x in files)


def _place_in(file: io.IOBase) -> int | None:
    with contextlib.suppress(OSError, ValueError):
        return file.tell()
    return None


def _seek(file: io.IOBase, position: int) -> None:
    with contextlib.suppress(OSError, ValueError):
        file.seek(position)


def reached(value: Any) -> Iterator[Any]:
    """What it holds at any depth, short of what Tensors and the user's functions hold."""
    found, known = [value], {id(value)}
    for each in found:
        yield each
        for part in _referents(each) if len(found) < _MAX_SEARCHED else ():
            if id(part) not in known and (not isinstance(part, CONSTANTS) or _leads_on(part)):
                known.add(id(part))
                found.append(part)


def _leads_on(function: Any) -> bool:
    is_bound = type(function) is BuiltinFunctionType and type(function.__self__) is np.ndarray
    return is_bound or wraps_python(function)


def _referents(value: Any) -> Sequence[Any]:
    if type(value) is FunctionType:  # a library's closure may hold a callback, as a solver's does
        return (value.__closure__ or ()) if is_installed(value) else ()
    if _is_torchs(value):
        return [*gc.get_referents(value), value.grad if value.is_leaf else None]
    return () if type(value) is Tensor else gc.get_referents(value)


def is_installed(function: FunctionType) -> bool:
    return "-packages" in function.__code__.co_filename and package_of(function) != "lazytensor"
