"""Calls that the program makes when it runs."""

from __future__ import annotations

import functools
import io
import itertools
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import files, packing, replay, sharing, trials, widening
from lazytensor.capture.callables import Kind, kind_of, module_of, package_of
from lazytensor.capture.catching import raise_where
from lazytensor.capture.exposure import Exposure, keeping_arguments
from lazytensor.capture.influences import Influences, has_state
from lazytensor.capture.plain import Handle, Plain, Walked
from lazytensor.capture.session import Session, active
from lazytensor.capture.values import NUMBERS
from lazytensor.error_state import raised_errors
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.dtypes import SUPPORTED
from lazytensor.tensor.host_calls import name_of
from lazytensor.tensor.tensor import Tensor, node_of

_READ_ONLY = ("matplotlib", "tqdm", "rich", "loguru", "numpy", "lazytensor")
_CONCURRENT = ("threading", "thread", "concurrent", "multiprocessing")
_BYSTANDERS = ("time", "datetime", "timeit", "resource", "logging", "warnings", "tqdm")  # of other calls


def call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    name: str = "",
    discards: bool = False,
    from_line: bool = False,
) -> Any:
    """`from_line` is for a function that looks at its caller's frame, as a logger does."""
    session, plain = active(), Plain(packs=True)
    name = name or name_of(function)
    widening.reveal(*args, *kwargs.values(), by_kind=True)
    args, kwargs = [plain.of(x) for x in args], {key: plain.of(x) for key, x in kwargs.items()}
    for value in (function, getattr(function, "__self__", None), *plain.objects, *plain.foreign):
        if session.is_outer(value):
            session.outer.pin(value)
            session.note_host_use(value)
    original = function
    for handle in [x for x in tree.leaves((args, kwargs)) if type(x) is Handle] if plain.has_handles else ():
        sharing.check_parts(handle, args[1] if function is getattr else None)
        if function is not getattr and handle.is_private and has_state(handle.example):
            session.replay.withdraw(handle.example)  # trials use it up, as they do an open file
    frame, node = session.position
    function = functools.partial(frame.line(node), function) if from_line and frame else function
    function = callee = session.ambient.kept(function)
    if plain.has_packed:
        function = lambda *a, **k: callee(*packing.unpacked(a), **packing.unpacked(k))  # noqa: E731
    package = "scipy" if module_of(original).startswith("lazytensor.scipy") else package_of(original)
    may_write = (
        name.endswith("into")
        or package == "ctypes"
        or (package not in sys.stdlib_module_names and package not in _READ_ONLY)
    )
    given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
    key = (
        session.site,
        session.steps,
        name,
        tuple([(x.shape, x.dtype) for x in tree.leaves((args, kwargs)) if isinstance(x, Tensor)]),
    )
    is_bystander, seen = original is print or package in _BYSTANDERS, list[Any]()
    run = _with_handles(function if is_bystander else session.replay.around(function, key), "value")
    opens = files.opens_for_writing(original, name, args, kwargs)
    tried = _with_handles(
        files.on_a_copy(session, original, name) if opens else replay.watching(function, seen), "example"
    )
    if original is not print:
        run, tried = keeping_arguments(run, name), keeping_arguments(tried, name)
    if roots := [x for x in tree.leaves((args, kwargs)) if _is_users(x)]:
        exposure = Exposure(session, roots, name, runs_aside=package in _CONCURRENT)
        run, tried = exposure.around(run), exposure.tried(tried)
        kwargs["_written"] = exposure.tensors
    influences, catches = (
        Influences(session, original, args, kwargs),
        [] if is_bystander else _awaited(session),
    )

    def step(*given: Any, **options: Any) -> Any:
        found = influences.host_call(*given, name=name, catches=catches, **options)
        if catches:
            found, failures = found
            raise_where(failures)
        return found

    args, kwargs = tree.map(lambda x: x.copy() if type(x) is np.ndarray else x, (args, kwargs))
    has_arrays = any(isinstance(x, Tensor | np.ndarray) and x.ndim for x in given.values())
    is_unused = session.discarded is session.position[1] is not None
    if is_unused and may_write and has_arrays:  # a trial finds its writes, but may have effects of its own
        computes = package in ("scipy", "ctypes") and not module_of(original).startswith("scipy.io")
        is_unused = not (computes or name.endswith("into") or trials.is_reached(session))
    sharing.check_queue(session, getattr(original, "__self__", given.get(0)), name)
    if discards or (is_unused and not _skips_ahead(original, name)):
        return None if session.is_repeat else step(run, args, kwargs)

    session.is_repeatable = False
    is_part = original is getattr and type(given[0]) is Handle and given[0].is_private
    if key not in session.trials:
        stands_in = not (is_bystander or opens or roots or raised_errors())
        trials.make(session, key, name, original, tried, args, kwargs, seen if stands_in else None, is_part)
    shared, is_held, result, written, views = session.trials[key]
    if (
        session.discarded is node
        and not written
        and any(x is True and at.startswith("overwrite") for at, x in kwargs.items())
    ):
        raise LazyTensorError(
            f"{user_line()}: compiled code gives {name} only a copy to overwrite. Use its result"
        )
    parts = tree.leaves(result, _is_shareable)
    session.fetched += [(x, name, user_line()) for x in parts if _is_shareable(x)]
    targets = {at: session.target(given[at], True) for at in written}
    if may_write:  # as operands, they are checked for writes that the trial did not show
        args, kwargs = tree.map(_as_operand, (args, kwargs))
    args = [targets.get(at, x) for at, x in enumerate(args)]
    kwargs, writes = {at: targets.get(at, x) for at, x in kwargs.items()}, list(targets.values())
    if all(
        _is_numbers(leaf) or (isinstance(leaf, str) and leaf is not result) for leaf in tree.leaves(result)
    ) and (result is not None or package not in sys.stdlib_module_names):
        found = step(run, args, kwargs, result, writes=writes)
        pairs = zip(tree.leaves(found), tree.leaves(result), strict=True)
        session.examples.update(
            {node_of(x): np.asarray(example) for x, example in pairs if isinstance(x, Tensor)}
        )
        for position, at in views:
            sharing.link_view(session, tree.leaves(found)[position], targets.get(at, given[at]), name)
        if is_part and isinstance(found, Tensor):
            given[0].parts.append((given[1], found))
        elif is_part:
            shared = sharing.held_elsewhere([result], is_shared=True)
        sharing.protect(session, found, result, shared, name)
        return session.made(found)
    handle = Handle(result, not is_held)
    step(
        lambda *a, **k: setattr(handle, "value", run(*a, **k)),
        args,
        kwargs,
        makes=handle,
        writes=writes,
    )
    return session.made(handle)


def bound_method(handle: Handle, name: str, /, *args: Any, **kwargs: Any) -> Any:
    def bound(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, name)(*args, **kwargs)

    label = f"{type(handle.example).__name__}.{name}"
    if name in ("close", "__exit__"):
        bound(handle.example, *args)
    return call(bound, (handle, *args), kwargs, label, discards=name in ("close", "__exit__"))


def _skips_ahead(function: Any, name: str) -> bool:
    """Whether it passes over part of a file, such as a header, which later trials must not meet."""
    file = getattr(function, "__self__", None)
    return isinstance(file, io.IOBase) and name.endswith(("read", "readline")) and file.seekable()


def _is_users(value: Any) -> bool:
    """Whether it is the user's own function or object, and so leads to their state."""
    value = value.func if type(value) is functools.partial else value
    return kind_of(value) is Kind.WALKED or type(value) in (SimpleNamespace, Walked)


def _as_operand(value: Any) -> Any:
    is_array = type(value) is np.ndarray and value.dtype in SUPPORTED and value.ndim and value.size
    return Tensor(node_of(value)) if is_array else value


def _is_shareable(value: Any) -> bool:
    return type(value) in (dict, list, np.ndarray) or (_is_users(value) and not callable(value))


def _awaited(session: Session) -> list[type[Exception]]:
    handlers = itertools.takewhile(lambda classes: classes is not None, reversed(session.handlers))
    return [kind if issubclass(kind, Exception) else Exception for kind in tree.leaves(list(handlers))]


def _is_numbers(value: Any) -> bool:
    if type(value) is int:  # a longer one, as in a generator's state, has to stay with Python
        return -(2**63) <= value < 2**63
    return type(value) in NUMBERS or (isinstance(value, np.ndarray | np.generic) and value.dtype in SUPPORTED)


def _with_handles(function: Callable[..., Any], field: str) -> Callable[..., Any]:
    def opened(value: Any) -> Any:
        if type(value) in (list, tuple):
            parts = list(map(opened, value))
            return value if all(map(operator.is_, parts, value)) else type(value)(parts)
        return getattr(value, field) if type(value) is Handle else value

    return lambda *args, **kwargs: function(*opened(args), **{key: opened(x) for key, x in kwargs.items()})
