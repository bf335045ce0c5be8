"""Calling a function of NumPy's, of ours, or any other that runs while tracing."""

from __future__ import annotations

import array
import contextlib
import functools
import inspect
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lazytensor import tree
from lazytensor.capture import (
    buffers,
    classes,
    contents,
    foreign,
    host,
    iterators,
    native,
    own_code,
    records,
    sharing,
    undoing,
    unread,
    widening,
    writers,
)
from lazytensor.capture.callables import (
    Kind,
    is_dict,
    is_foreign,
    is_users,
    kind_of,
    libraries,
    module_of,
    package_of,
    wraps_python,
)
from lazytensor.capture.catching import attempt
from lazytensor.capture.exposure import held_by
from lazytensor.capture.outer import is_ours
from lazytensor.capture.plain import Plain, Walked
from lazytensor.capture.reaching import Reach
from lazytensor.capture.session import Session, active
from lazytensor.capture.values import ATOMS, CONSTANTS, PLACEHOLDER, Restart, Substitute
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.tensor.arrays import has_own_arithmetic
from lazytensor.tensor.evaluation import read_value
from lazytensor.tensor.history import next_serial
from lazytensor.tensor.host_calls import name_of
from lazytensor.tensor.methods import registry
from lazytensor.tensor.tensor import Tensor, is_known, is_scalar, is_weak

_RESIZERS = ("append", "extend", "insert", "pop", "remove", "clear", "reverse", "frombytes", "fromlist")
_TAKING_CALLBACKS = ("scipy", "lazytensor.tree", "lazytensor.numpy", "lazytensor.optim")
# All of NumPy's functions that give one result for a list, and another for the array of its items.
_TELLING_LISTS_FROM_ARRAYS = frozenset(
    "block bmat histogramdd trim_zeros shares_memory may_share_memory str_ bytes_".split()  # noqa: SIM905
)
_DECLINED = object()  # a call may give NotImplemented itself
_DRAWING = ("scipy", "sympy", "mpmath")  # some of their functions draw random numbers
_SERIALISING = ("json", "struct")  # they take only real numbers
_REPORTING = ("disp", "verbose", "show")
_INDEXING = (np.take, np.take_along_axis)
_TRANSFORMS = ("lazytensor.functional", "lazytensor.programs", "lazytensor.dask")


def call(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    made, start = _Call(function, args, kwargs), next_serial()
    for way in (made.outside_the_trace, made.on_tensors):
        if (found := way()) is not _DECLINED:
            if made.package == "scipy" or getattr(function, "__module__", "") == "numpy.linalg":
                unread.note_solvers(start, found)
            return found
    try:
        return made.as_it_is()
    except LazyTensorError as error:
        if getattr(error, "request", None) == "text" and not made.is_ours:
            return made.on_host()
        calls_back = Walked in map(type, (*made.args, *made.kwargs.values()))
        if calls_back and made.package == "numpy" and registry["counterpart"](function) is not None:
            trace_callback(made.session, error)
        raise


def trace_callback(session: Session, error: LazyTensorError) -> None:
    """Start again with our own function, if NumPy's has asked for the value of a callback's traced result."""
    if hasattr(error, "request") and not (hint := session.hints[session.site]).traces_callback:
        hint.traces_callback = True
        raise Restart from None


class _Call:
    """`args`, `kwargs` and `owner` are as code that is not walked must see them."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.session, self.function, self.given = (session := active()), function, (args, kwargs)
        self.module = module = module_of(function)
        self.package = module.partition(".")[0]
        self.is_numeric = self.package in ("numpy", "scipy", "lazytensor") and not module.startswith(
            (*_TRANSFORMS, "lazytensor.tree")
        )
        stacks = self.is_numeric and _takes_lists_as_arrays(function, module)
        self.plain = plain = Plain(stacks=stacks, callbacks=_depth_of_callbacks(function, module, kwargs))
        self.owner = owner = (
            None if isinstance(function, type) else plain.of(getattr(function, "__self__", None))
        )
        if isinstance(owner, list | dict | Walked) and owner is not function.__self__:
            plain.objects.append(function.__self__)  # the method is bound to that, and not to the copy
        if stacks and session.has_blocks:
            args, kwargs = _with_forwarded_lists(function, args, kwargs)

        def seen(parameter: int | str, value: Any) -> Any:
            may_be_tree = self.is_ours and type(value) not in (Tensor, np.ndarray, *ATOMS)
            plain.as_tree = may_be_tree and not module.startswith(("lazytensor.numpy", "lazytensor.scipy"))
            plain.as_tree = plain.as_tree and parameter not in _callables_of(function)
            return plain.of(value)

        self.args = list(map(seen, range(len(args)), args))
        self.kwargs = {key: seen(key, x) for key, x in kwargs.items()}
        if (session.is_outer(function) and not inspect.isroutine(function)) or isinstance(
            function, Substitute
        ):
            plain.of(function)  # an object with state of its own
        is_resized = isinstance(owner, array.array | bytearray) and function.__name__ in _RESIZERS
        if is_resized and (
            session.journal.is_older(owner) or (plain.has_tensors and not session.is_outer(owner))
        ):
            raise LazyTensorError(
                f"{user_line()}: this {type(owner).__name__} cannot take traced values, or change in a "
                "compiled loop or branch. Use a list"
            )

    @property
    def is_ours(self) -> bool:
        return self.package == "lazytensor"

    def on_host(self) -> Any:
        return host.call(self.function, self.args, self.kwargs)

    def outside_the_trace(self) -> Any:
        """A call on objects that only their own library can see into is made at each run, or before it."""
        session, plain = self.session, self.plain
        is_hosts = wraps_python(self.function) or any(kind_of(x) is Kind.HOST for x in plain.objects)
        is_hosts |= plain.has_text and (self.is_numeric or self.package == "posixpath")
        is_hosts |= plain.has_tensors and session.is_outer(self.owner) and buffers.is_buffer(self.owner)
        if plain.has_handles or (is_hosts and not self.is_ours):
            return self.on_host()
        if self.is_ours or plain.has_tensors:
            return _DECLINED
        is_lasting = not all(map(undoing.can_undo, filter(session.is_outer, plain.objects)))
        solvers = [x for x in plain.objects if session.is_outer(x) and contents.may_move_on(x)]
        calls_back = any(map(inspect.isfunction, held_by(session, solvers, name_of(self.function))))
        if is_lasting or calls_back or native.is_left_to_host():
            return self.on_host()
        sealed = [x for x in plain.objects if _is_sealed(session, x)]
        if sealed and (session.is_discarded or any(map(session.is_on_host, sealed))):
            return self.on_host()
        return foreign.call(self.function, *self.given) if sealed or plain.foreign else _DECLINED

    def _to_arrays(self) -> None:
        """Convert what NumPy would, and put in place of each array that is written what that must go to."""
        session, plain, function = self.session, self.plain, self.function
        if plain.foreign and not self.module.startswith(_TRANSFORMS):
            strips = getattr(function, "__name__", "") in ("asarray", "constant", "from_dlpack")
            convert: Callable[[Any], Any] = (
                (lambda x: foreign.call(np.asarray, (x,), {})) if strips else foreign.numbers_of
            )
            self.args, self.kwargs = tree.map(
                lambda x: convert(x) if is_foreign(x) else x, (self.args, self.kwargs)
            )
        if self.package == "numpy" and session.hints[session.site].traces_callback:
            plain.has_tensors = True
        given = plain.objects + self.args * self.is_numeric  # a dataclass is among the latter alone
        array_likes = {id(x) for x in given if hasattr(type(x), "__array__") and is_users(type(x))}
        is_converted = (plain.objects or array_likes) and Walked not in map(type, self.args)
        is_converted = is_converted and self.package == "numpy"
        if is_converted and (plain.has_tensors or native.concrete_reach(*plain.objects) is None):
            self.args = [plain.of(as_array(x)) for x in self.args]
        if array_likes and self.is_ours and not self.module.startswith("lazytensor.tree"):
            self.args, self.kwargs = tree.map(
                lambda x: plain.of(as_array(x)) if id(x) in array_likes else x, (self.args, self.kwargs)
            )
        if self.is_numeric:
            self.owner = _with_targets(session, function, self.owner, self.args, self.kwargs, plain)
        if plain.has_tensors and isinstance(self.owner, np.ndarray | np.generic | Tensor):
            if type(self.owner) is np.ndarray:
                self.owner = session.arrays.lift(self.owner)
            elif isinstance(self.owner, np.generic):
                self.owner = registry["asarray"](self.owner)
            self.function, self.package = getattr(self.owner, function.__name__), "lazytensor"

    def on_tensors(self) -> Any:
        self._to_arrays()
        session, plain, function, args, kwargs = (
            self.session,
            self.plain,
            self.function,
            self.args,
            self.kwargs,
        )
        met = () if self.is_ours else (function, self.owner, *plain.objects)
        for value in met if session.arrays.lifted else ():
            contents.check_unwritten(session, value)
        for library in libraries if self.package == "scipy" or plain.has_tensors or plain.objects else ():
            if (found := library(function, args, kwargs)) is not NotImplemented:
                return session.made(found)
        for value in [x for x in met if not (session.is_outer(x) and session.is_on_host(x))]:
            contents.guard(session, value)
        session.ambient.guard_precision(session.outer.guards, map(package_of, met))
        given = plain.objects + plain.functions
        if self.package.lstrip("_") in _SERIALISING and (
            plain.has_tensors or plain.has_text or Reach(given, everything=True).has_run_time_values
        ):
            return self.on_host()
        if not plain.has_tensors:
            return _DECLINED
        if self.package in ("numpy", "scipy"):
            traced = functools.partial(_traced, session, function, kwargs=kwargs)
            is_ours_too = registry["counterpart"](function) is not None  # so that trying it has no effect
            return session.made(widening.called(traced, args) if is_ours_too else traced(args))
        if self.is_numeric and not self.module.startswith("lazytensor.random") and not plain.objects:
            return session.made(attempt(lambda: session.run(function, *args, **kwargs)))
        return _DECLINED

    def as_it_is(self) -> Any:
        """Run it now, unless it turns out to draw, or to meet what a host call changes."""
        session, plain, package = self.session, self.plain, self.package
        objects = [x for x in plain.objects if not (is_ours(type(x)) or self.module.startswith(_TRANSFORMS))]
        objects += [] if self.is_ours else plain.functions
        if any(contents.is_librarys(x) and session.is_outer(x) and session.is_on_host(x) for x in objects):
            return self.on_host()
        if package == "scipy" and _reports(self.function, self.kwargs):
            return self.on_host()
        if session.is_discarded and id(self.owner) in session.lent and id(self.owner) in session.makers:
            native.leave_to_host(session.makers[id(self.owner)])  # an earlier host call must not see this
        with native.watching_draws(objects) if package in _DRAWING else contextlib.nullcontext():
            for value in objects:
                iterators.check_unshared(session, value)
            run = functools.partial(session.run, self.function, *self.args, **self.kwargs)
            for value in filter(session.is_outer, objects) if package == "scipy" else ():
                if contents.may_move_on(value):
                    run = functools.partial(_unless_it_changes, value, run)
            found = native.run(Reach(objects, everything=True), run) if objects else session.made(run())
        if not self.is_ours and type(found) is str and PLACEHOLDER in found:
            return self.on_host()
        if package == "numpy" and (type(found) is str or self.function is np.get_printoptions):
            session.ambient.guard_print_options(session.outer.guards)
        is_renewable = (package == "scipy" and contents.is_librarys(found)) or buffers.is_buffer(found)
        if is_renewable and session.journal.knows(found):
            session.makers.setdefault(id(found), session.site)
        iterators.note(found, name_of(self.function), self.given[0], self.args, objects, plain)
        return found if self.is_ours else plain.restored(found)


def _reports(function: Any, kwargs: dict[str, Any]) -> bool:
    """Whether one of SciPy's solvers will print, as `fmin` and its kin do by default."""
    name, options = getattr(function, "__name__", ""), kwargs.get("options")
    given = kwargs | (options if isinstance(options, dict) else {})
    by_default = name in ("fmin", "fmin_powell", "fmin_cg", "fmin_bfgs", "fmin_ncg", "fmin_slsqp")
    return any(bool(given[x]) for x in _REPORTING if x in given) or (by_default and "disp" not in given)


def _unless_it_changes(owner: Any, run: Callable[[], Any]) -> Any:
    """A method that moves its object on, as a solver's `step` does, is left to each run."""
    before, site = contents.snapshots(owner), active().site
    found, after = run(), contents.snapshots(owner)
    if any(after.get(name) != value for name, value in before.items()):
        native.leave_to_host(site)
    return found


def as_array(value: Any, dtype: Any = None) -> Any:
    """One of the user's objects that NumPy takes for numbers. Its own conversion would read state unseen."""
    kind = type(value)
    if not is_users(kind) or isinstance(value, CONSTANTS) or dtype == np.dtype(object):
        return value
    if has_own_arithmetic(kind):  # which a conversion would strip
        return value
    if method := classes.special(value, "__array__"):
        return active().call(method, (), {})
    is_sequence = classes.special(value, "__len__") and classes.special(value, "__getitem__")
    if is_sequence and native.concrete_reach(value) is None:
        value = active().call(list, (value,), {})
    return simply(np.asarray, value, dtype) if is_sequence or dtype is not None else value


def _callables_of(function: Any) -> list[int | str]:
    """The positions and names of the parameters at which one of our functions takes a function."""
    if not inspect.isfunction(function):
        return []
    parameters = enumerate(inspect.signature(function, follow_wrapped=False).parameters.values())
    return [
        key for at, x in parameters if re.search("Callable|IsLeaf", str(x.annotation)) for key in (at, x.name)
    ]


def _depth_of_callbacks(function: Any, module: str, kwargs: dict[str, Any]) -> float:
    """Deeper in its arguments, a callable is only an item, as the layers are in `permutations(layers)`."""
    if module.startswith(_TAKING_CALLBACKS) or function is np.piecewise:
        return math.inf
    return module.startswith(("numpy", "itertools")) or "key" in kwargs


def _takes_lists_as_arrays(function: Any, module: str) -> bool:
    is_named = getattr(function, "__name__", "") in _TELLING_LISTS_FROM_ARRAYS
    return not is_named and not module.startswith(("lazytensor.optim", "scipy.sparse._construct"))


def _with_forwarded_lists(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """What a library only hands on to the user's function has its lists item by item, so they stay lists."""
    if not any(callable(x) and kind_of(x) is Kind.WALKED for x in (*args, *kwargs.values())):
        return args, kwargs
    try:
        bound = inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return args, kwargs
    for name in {"args", "kwargs", "kw"} & bound.arguments.keys():
        bound.arguments[name] = Plain().of(bound.arguments[name])
    named = bound.arguments | bound.kwargs
    return bound.args[: len(args)], {key: named[key] for key in kwargs}


def _is_sealed(session: Session, value: Any) -> bool:
    """Whether it is outer, and no guard can see into it, so that only using it again shows a change."""
    is_open = (
        records.is_plain_class(type(value)) or is_ours(type(value)) or isinstance(value, Iterator | frozenset)
    )
    return session.is_outer(value) and not is_open and not (isinstance(value, list) or is_dict(value))


def _with_targets(
    session: Session, function: Any, owner: Any, args: list[Any], kwargs: dict[str, Any], plain: Plain
) -> Any:
    """Put in place of each array that the call writes to what that write must go to."""
    positions, keywords, is_owner = writers.written(function, owner, args, kwargs)

    def target(value: Any) -> Any:
        found = (
            tuple(map(target, value)) if type(value) is tuple else session.target(value, plain.has_tensors)
        )
        plain.has_tensors |= isinstance(found, Tensor)
        return found

    for position in positions:
        args[position] = target(args[position])
    kwargs.update({key: target(kwargs[key]) for key in keywords if key in kwargs})
    return target(owner) if is_owner else owner


def _traced(session: Session, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """NumPy's function on Tensors: our namesake, or its own code if that takes them, or a host call."""
    owner = getattr(function, "__self__", None)
    ufunc, method = (owner, function.__name__) if isinstance(owner, np.ufunc) else (function, "__call__")
    if registry["counterpart"](ufunc) is not None:
        if isinstance(ufunc, np.ufunc):
            return attempt(lambda: registry["call_ufunc"](ufunc, method, tuple(args), kwargs))
        run = functools.partial(registry["call_function"], function, tuple(args), kwargs)
        return attempt(functools.partial(unread.watched, run) if function in _INDEXING else run)
    if all(is_known(x) for x in tree.leaves((args, kwargs)) if isinstance(x, Tensor)):
        real, keywords = tree.map(_value, (args, kwargs))
        arrays = [(x, x.tobytes()) for x in tree.leaves((real, keywords)) if type(x) is np.ndarray]
        result = session.run(function, *real, **keywords)
        is_written = any(x.tobytes() != before for x, before in arrays)  # which were only copies
        if is_written:
            return host.call(function, args, kwargs)
        for position, at in sharing.views_of(dict(enumerate(tree.leaves((real, keywords)))), result):
            if isinstance(given := tree.leaves((args, kwargs))[at], Tensor):
                sharing.link_view(session, tree.leaves(result)[position], given, name_of(function))
        return result
    found = own_code.result(session, function, args, kwargs)
    return host.call(function, args, kwargs) if found is NotImplemented else found


def _value(leaf: Any) -> Any:
    if not isinstance(leaf, Tensor):
        return leaf
    value = read_value(leaf, "a call")
    return value.item() if is_weak(leaf) else value[()] if is_scalar(leaf) else value.copy()


def simply(function: Callable[..., Any], *args: Any) -> Any:
    return call(function, args, {})
