"""Calls that the program makes when it runs."""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import (
    buffers,
    contents,
    files,
    hooks,
    leases,
    loans,
    native,
    packing,
    replay,
    sharing,
    trials,
    undoing,
    unread,
    widening,
)
from lazytensor.capture.branches import unless
from lazytensor.capture.callables import Kind, is_namespace, kind_of, module_of, package_of
from lazytensor.capture.catching import raise_where
from lazytensor.capture.exposure import Exposure, held_by, keeping_arguments
from lazytensor.capture.influences import Influences, has_state
from lazytensor.capture.outer import is_ours
from lazytensor.capture.plain import Handle, Plain, Symbolic, Walked, with_handles
from lazytensor.capture.raising import is_awaited, is_programs
from lazytensor.capture.session import Session, active
from lazytensor.capture.values import NUMBERS
from lazytensor.error_state import raised_errors
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.dtypes import SUPPORTED
from lazytensor.statics import StaticFunction
from lazytensor.tensor import layouts, ordering
from lazytensor.tensor.aliasing import alias_of, may_overlap
from lazytensor.tensor.arrays import has_own_arithmetic
from lazytensor.tensor.effects import Text
from lazytensor.tensor.host_calls import name_of
from lazytensor.tensor.tensor import Tensor, node_of

CLOCKS = ("now", "today", "utcnow")
_READ_ONLY = ("matplotlib", "tqdm", "rich", "loguru", "numpy", "lazytensor")
_CONCURRENT = ("threading", "thread", "concurrent", "multiprocessing")
_COPIED = (np.ndarray, set, collections.deque, collections.Counter)  # which no tree opens
_DRAINING = ("writelines", "writerow", "writerows")  # they use up an iterator, so a list will do
_WAITING = ("queue", "socket", "select", "asyncio")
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
    if isinstance((unwinding := active().unwinding).get(), Tensor):  # an operand may have failed
        return unless(unwinding, lambda: call(function, args, kwargs, name, discards, from_line))
    if (name := name or name_of(function)).endswith(_DRAINING) and args and _is_walked_iterator(args[-1]):
        args = *args[:-1], active().call(list, args[-1:], {})
    unread.check_so_far(active())
    made = _Call(function, args, kwargs, name, from_line)
    is_array = args and type(args[0]) is Handle and isinstance(args[0].example, np.ndarray)
    if is_array and (discards or made.is_discarded) and function is not print:
        active().aliases.note_write(args[0])
    if not made.is_rehearsed and (discards or files.is_saver(made.package, made.name) or made.is_unused()):
        if not made.is_bystander:
            active().untried = made.name
            active().note_host_use(open)  # which stands for every file
        found = None
        if not active().is_repeat:
            made.make_untried()
    elif made.reads_part:
        found = sharing.read_once(active(), made.args[0], made.args[1], made.result)
    else:
        found = made.result()
    loans.note(active(), made.objects, made.name)
    return found


class _Call:
    """`run` is the function as each run calls it, and `tried` as its trial does."""

    def __init__(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], name: str, from_line: bool
    ) -> None:
        self.session, self.function, self.name = (session := active()), function, name
        widening.reveal(*args, *kwargs.values(), by_kind=True)
        plain, self.owner = Plain(packs=True), getattr(function, "__self__", None)
        self.args, self.kwargs = [plain.of(x) for x in args], {key: plain.of(x) for key, x in kwargs.items()}
        self.given: dict[Any, Any] = dict([*enumerate(self.args), *self.kwargs.items()])
        self.package = "scipy" if module_of(function).startswith("lazytensor.scipy") else package_of(function)
        self.may_write = name.endswith("into") or _may_write(self.package)
        leaves = tree.leaves((self.args, self.kwargs))
        if any(_is_walked_iterator(x) and isinstance(x, Iterator) for x in (*args, *kwargs.values())):
            raise LazyTensorError(
                f"{user_line()}: {name} is a host call, which cannot step through a generator of the "
                "compiled code. Give it a list"
            )
        buffers.renew(session, name, [self.owner, *leaves], [self.owner, *leaves * self.may_write])
        self.is_rehearsed = trials.is_rehearsed(self.package, name, self.args)
        kinds = tuple(map(type, self.args)) if function in (getattr, operator.getitem) else ()
        self.reads_part = kinds in ((Handle, str), (Handle, int))
        types = tuple([(x.shape, x.dtype) for x in leaves if isinstance(x, Tensor)])
        self.is_discarded = session.is_discarded
        self.key = session.site, () if self.is_discarded else session.steps, name, types
        subject = package_of(self.args[0]) if function is getattr else self.package
        self.is_bystander = function is print or subject in _BYSTANDERS or name.rpartition(".")[2] in CLOCKS
        if subject == "tqdm" and name.endswith("update"):  # a trial would count, so it must stand in
            self.is_bystander = self.is_discarded
        objects = self._meet([function, self.owner, *plain.objects, *plain.foreign], leaves)
        self.objects = objects + [x for x in leaves if callable(x) and not _is_users(x)]
        loans.check(session, self.objects)
        self._wrap(self._callee(plain.has_packed, from_line))
        handles = [x for x in leaves if type(x) is Handle]  # a method may have given its own object back
        solvers = [x.example for x in handles if x.calls_back or session.is_outer(x.example)]
        self._expose([x for x in leaves if _is_users(x)], objects + solvers)
        self.influences = Influences(session, function, self.args, self.kwargs, self.is_bystander)
        self.catches = [] if self.is_bystander and function is not getattr else _awaited(session)
        self._map(lambda x: x.copy() if type(x) in _COPIED else x)

    def _map(self, change: Callable[[Any], Any]) -> None:
        self.args, self.kwargs = tree.map(change, (self.args, self.kwargs))

    def _meet(self, objects: list[Any], leaves: Sequence[Any]) -> list[Any]:
        """Note the objects that it is given, and give those of libraries."""
        session, is_read = self.session, self.function is getattr
        for value in filter(session.is_outer, objects):
            session.outer.pin(value)
            session.note_host_use(value)
            for part in () if is_read or self.is_bystander else sharing.reached(value):
                if has_state(part):  # as a pipeline fits the estimators that it holds
                    session.note_host_use(part)
        session.lent.update(map(id, (*objects, self.given.get(0))))
        for subject in (self.function, self.owner, self.given.get(0)):
            if (site := session.makers.get(id(subject))) and self._may_change(subject):
                native.leave_to_host(site)  # so that each run has a new one
        for handle in [x for x in leaves if type(x) is Handle]:
            sharing.check_parts(handle, self.args[1] if is_read else None)
            if handle.is_ahead and not is_read and not self.name.endswith(("close", "__exit__")):
                raise LazyTensorError(
                    f"{user_line()}: a loop has read this {type(handle.example).__name__} to its end. "
                    "Make a list of its items, and go through that"
                )
            if not is_read:
                loans.check_callbacks(session, handle)
            if not self.reads_part:
                handle.held.clear()
            can_change = has_state(handle.example) or contents.is_librarys(handle.example)
            can_change |= isinstance(handle.example, Iterator) or self.is_rehearsed
            if not is_read and handle.is_private and can_change and not sharing.reads_on(handle.example):
                session.replay.withdraw(handle.example)  # trials use it up, as they do an open file
        others = [x for x in objects if not isinstance(x, ModuleType | BaseException)]
        return [x for x in others if not (_is_users(x) or is_ours(type(x)))]

    def _may_change(self, subject: Any) -> bool:
        return not contents.is_compiled(subject) or self.is_discarded or self.name.endswith("rvs")

    def _callee(self, unpacks: bool, from_line: bool) -> Callable[..., Any]:
        frame, node = self.session.position
        callee = functools.partial(frame.line(node), self.function) if from_line and frame else self.function
        callee = self.session.ambient.kept(callee)
        return (lambda *a, **k: callee(*packing.unpacked(a), **packing.unpacked(k))) if unpacks else callee

    def _wrap(self, callee: Callable[..., Any]) -> None:
        session, name, self.seen = self.session, self.name, list[Any]()
        self.opens = opens = files.opens_for_writing(self.function, name, self.args, self.kwargs)
        is_left = name.endswith(".__enter__") and type(self.given.get(0)) is Handle  # by `bound_method`
        self.stands_in = not (self.is_bystander or opens or is_left or raised_errors())
        session.has_logged |= self.package == "logging" or (self.function is print and "file" in self.kwargs)
        # A trial comes before those lines are written.
        reads_log = session.has_logged and files.is_file(self.given.get(0), self.owner)
        reads_log = reads_log and not undoing.is_lasting(name, self.function, self.args)
        self.stands_in &= not reads_log
        run = callee if self.is_bystander or reads_log else session.replay.around(callee, self.key)
        if not self.is_bystander and files.may_name_one(self.given.get(0)):
            run = files.after_flushing(session.writers, run)
        tried = files.on_a_copy(session, self.function, name) if opens else replay.watching(callee, self.seen)
        if not self.is_bystander and self.function is not getattr:
            watch = leases.watch(session, self.key, name)
            run, tried = watch.around(run), watch.tried(session, tried)
        self.run = with_handles(run, "value")
        self.tried = with_handles(tried, "example")
        if self.function is not print:
            self.run, self.tried = keeping_arguments(self.run, name), keeping_arguments(self.tried, name)

    def _expose(self, roots: list[Any], objects: list[Any]) -> None:
        self.exposure: Exposure | None = None  # if it undoes the trial
        first = self.given.get(0)
        package = package_of(first.example) if type(first) is Handle else self.package
        runs_aside = package in _CONCURRENT
        self.session.may_wait |= (waits := runs_aside or package in _WAITING)
        if waits and self.key not in self.session.trials:
            trials.check_wait(self.session, getattr(self.function, "__self__", first), self.name)
        if self.is_bystander:
            shown = tree.leaves(self.args[self.function is not print :])
            objects = [x for x in objects if self.session.is_outer(x) and any(x is y for y in shown)]
            objects += hooks.of_call(self.session, self.function, self.package, self.given)
        held = held_by(self.session, objects, self.name) if objects and not runs_aside else []
        calls_c = self.package in buffers.C_CALLERS
        if roots or held or calls_c:
            exposure = Exposure(self.session, roots, held, self.name, runs_aside, calls_c)
            is_undone = bool(roots) or exposure.has_writes
            self.tried = (
                exposure.tried(self.tried) if is_undone else exposure.around(self.tried, is_trial=True)
            )
            self.run, self.kwargs["_written"] = exposure.around(self.run), exposure.tensors
            self.stands_in &= not runs_aside
            self.exposure = exposure if is_undone else None

    def is_unused(self) -> bool:
        """Whether it needs no trial."""
        session, name = self.session, self.name
        if not self.is_discarded:
            return False
        has_arrays = any(isinstance(x, Tensor | np.ndarray) and x.ndim for x in self.given.values())
        if not all(map(undoing.can_undo, (self.owner, self.given.get(0)))):
            return True
        if self.may_write and has_arrays:  # a trial finds its writes, but may have effects of its own
            computes = self.package in ("scipy", "ctypes") and not module_of(self.function).startswith(
                "scipy.io"
            )
            if computes or name.endswith("into") or trials.is_reached(session):
                return False
        if type(first := self.given.get(0)) is not Handle:
            return not _skips_ahead(self.owner, name)
        is_fitted = has_arrays and first.is_private and _may_write(package_of(first.example))
        return not (is_fitted or _skips_ahead(first.example, name))  # later trials would need it

    def make_untried(self) -> None:
        self._watch_arrays()
        self.step(self.run)

    def _watch_arrays(self) -> None:
        """As operands, they are checked for writes that no trial has shown."""
        if self.may_write:
            self._map(_as_operand)

    def step(self, run: Callable[..., Any], like: Any = None, **options: Any) -> Any:
        found = self.influences.host_call(
            run,
            self.args,
            self.kwargs,
            like,
            is_setter=self.is_discarded,
            name=self.name,
            catches=self.catches,
            **options,
        )
        if self.catches:
            found, failures = found
            raise_where(failures)
        return found

    def result(self) -> Any:
        session, name, given = self.session, self.name, self.given
        session.is_repeatable = False
        is_part = self.function is getattr and type(given[0]) is Handle and given[0].is_private
        if self.key not in session.trials and not trials.spare(session, self.key, self.function, given):
            seen, call = self.seen if self.stands_in else None, (self.tried, self.args, self.kwargs)
            with self._confirming():
                trials.make(session, self.key, name, self.function, *call, seen, is_part, self.exposure)
        shared, is_held, result, written, views = session.trials[self.key]
        session.fetched += [
            (x, name, user_line()) for x in tree.leaves(result, _is_shareable) if _is_shareable(x)
        ]
        if self.package in ("numpy", "scipy") and any(map(np.ndim, filter(_is_numbers, tree.leaves(result)))):
            counts = [x for x in session.outer.inputs if type(x.value) is int]  # which may decide its shapes
            session.outer.pin_inputs([x for x in counts if any(x.tensor is y for y in given.values())])
        targets = self._aim(written)
        if not self._is_numbers(result):
            shown = [targets.get(at, given[at]) for _, at in views]  # as a masked array shows its data
            if shown:
                self.run = leases.of_view(session, self.key, name, result, shown, self.run)
            handle = self._handle(Handle(result, not is_held), [*targets.values()])
            for array in shown:
                sharing.link_view(session, handle, array, name)
            sharing.link_parts(session, handle, result, given.values())
            return session.made(handle)

        is_read = self.function is getattr
        if is_read and not is_part and type(result) is np.ndarray and not result.flags.owndata:
            shared = {id(result)}  # a compiled object makes a new view of its memory each time
        kept = sharing.held_elsewhere([result], is_shared=True) if is_part else shared
        lent = leases.Lent(session, self.key, f"reading .{given[1]}" if is_read else name, result, kept)
        found = self.step(lent.around(self.run), result, writes=[*targets.values()])
        lent.link(found)
        pairs = zip(tree.leaves(found), tree.leaves(result), strict=True)
        session.examples.update({node_of(x): np.asarray(like) for x, like in pairs if isinstance(x, Tensor)})
        for pair in zip(tree.leaves(found), tree.leaves(result), strict=True):
            sharing.link_parts(session, *pair, given.values())
        for position, at in views:
            sharing.link_view(session, tree.leaves(found)[position], targets.get(at, given[at]), name)
        if is_part and isinstance(found, Tensor):
            given[0].parts.append((given[1], found))
        else:
            shared = kept
        sharing.protect(session, found, result, shared, name)
        return session.made(found)

    def _handle(self, handle: Handle, writes: list[Tensor]) -> Handle:
        """Its value lasts no longer than the run, since dropping it may be what closes a file."""
        run, outlasting = self.run, self.session.outlasting

        def make(*args: Any, **kwargs: Any) -> None:
            handle.value = None  # that of a loop's last step
            handle.value = run(*args, **kwargs)

        def drop() -> None:
            if id(handle) not in outlasting:
                handle.value = None

        leaves = tree.leaves((self.args, self.kwargs))
        loans.note_callbacks(self.session, handle, [x for x in leaves if _is_users(x)], leaves)
        self.step(make, makes=handle, writes=writes)
        ordering.current().endings.append(drop)
        self.session.writers += [handle] * (self.opens and self.package in files.PLAIN)
        return handle

    @contextlib.contextmanager
    def _confirming(self) -> Iterator[None]:
        """A trial may fail for want of an earlier call or of real arguments. Then the run must fail too."""
        session, guesses = self.session, self.session.guesses
        try:
            yield
        except Exception as error:
            is_unsure = session.untried or session.guesses > guesses
            if is_unsure and is_awaited(session, type(error)) and is_programs(session, error):
                self.catches = []
                self.step(trials.failing_again(self.run, self.name, error))
            raise

    def _aim(self, written: Sequence[Any]) -> dict[Any, Tensor]:
        """Put in place of the arguments that the trial wrote to what those writes must go to."""
        targets = {at: self.session.target(self.given[at], True) for at in written}
        if self.package == "f2py" and not all(map(_is_one_block, targets.values())):
            raise LazyTensorError(
                f"{user_line()}: whether {self.name} writes to this view depends on its layout. Give it a "
                "copy, and assign the result"
            )
        for at, target in [pair for pair in targets.items() if pair[0] not in trials.OUTPUTS]:
            others = [self.session.present(x) for key, x in self.given.items() if key != at]
            if any(self.session.owner(x) is self.session.owner(target) and _meet(x, target) for x in others):
                raise LazyTensorError(
                    f"{user_line()}: {self.name} writes to an array that shares memory with another of its "
                    "arguments, and compiled code gives it separate copies. Copy the one that it only reads"
                )
        self._watch_arrays()
        self.args = [targets.get(at, x) for at, x in enumerate(self.args)]
        self.kwargs = {at: targets.get(at, x) for at, x in self.kwargs.items()}
        return targets

    def _is_numbers(self, result: Any) -> bool:
        """Whether Tensors can stand for it. The standard library's None may be an object next time."""
        is_fixed = not isinstance(result, str) and not any(map(_is_run_time_text, self.given.values()))
        fits = all(_is_numbers(x) or (is_fixed and isinstance(x, str)) for x in tree.leaves(result))
        return fits and (result is not None or self.package not in sys.stdlib_module_names)


def _is_run_time_text(value: Any) -> bool:
    return type(value) is Text or (type(value) is Handle and isinstance(value.example, str))


def _is_walked_iterator(value: Any) -> bool:
    return isinstance(value, Symbolic) and type(value) is not Handle


def _may_write(package: str) -> bool:
    return package == "ctypes" or (package not in sys.stdlib_module_names and package not in _READ_ONLY)


def _skips_ahead(file: Any, name: str) -> bool:
    """Whether it passes over part of a file, such as a header, which later trials must not meet."""
    return isinstance(file, io.IOBase) and name.endswith(("read", "readline", "next")) and file.seekable()


def _is_users(value: Any) -> bool:
    """Whether it is the user's own function or object, and so leads to their state."""
    value = value.func if type(value) is functools.partial else value
    is_wrapped = isinstance(
        getattr(value, "__func__", value) if callable(value) else None, Walked | StaticFunction
    )
    return is_wrapped or kind_of(value) is Kind.WALKED or is_namespace(value)


def _is_one_block(x: Tensor) -> bool:
    root, lenses = alias_of(x)
    return layouts.is_contiguous(layouts.layout_of(root.shape, True, lenses))


def _meet(value: Any, target: Tensor) -> bool:
    return may_overlap(value if isinstance(value, Tensor) else active().arrays.lift(value), target)


def _as_operand(value: Any) -> Any:
    is_array = type(value) is np.ndarray and value.dtype in SUPPORTED and value.ndim and value.size
    return Tensor(node_of(value)) if is_array else value


def _is_shareable(value: Any) -> bool:
    return type(value) in (dict, list, np.ndarray) or (_is_users(value) and not callable(value))


def _awaited(session: Session) -> list[type[Exception]]:
    handlers = itertools.takewhile(lambda classes: classes is not None, reversed(session.handlers))
    kinds = [kind if issubclass(kind, Exception) else Exception for kind in tree.leaves(list(handlers))]
    kinds = list(dict.fromkeys(kinds))  # subclasses go first, since an inner handler may raise again
    return sorted(kinds, key=lambda kind: sum(issubclass(other, kind) for other in kinds))


def _is_numbers(value: Any) -> bool:
    if type(value) is int:  # a longer one, as in a generator's state, has to stay with Python
        return -(2**63) <= value < 2**63
    is_plain = isinstance(value, np.ndarray | np.generic) and not has_own_arithmetic(type(value))
    return type(value) in NUMBERS or (is_plain and value.dtype in SUPPORTED)
