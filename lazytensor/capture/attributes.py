"""Reading and assigning attributes, through properties and descriptors as Python does."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
from collections.abc import Iterator
from types import (
    BuiltinFunctionType,
    CellType,
    DynamicClassAttribute,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NoReturn

import numpy as np

from lazytensor.capture import (
    caught,
    classes,
    direct,
    foreign,
    handles,
    host,
    members,
    numbers,
    prelude,
    reaching,
    records,
    widening,
)
from lazytensor.capture.branches import definite, distributed
from lazytensor.capture.callables import (
    Kind,
    is_foreign,
    is_namespace,
    is_users,
    kind_of,
    module_of,
    package_of,
)
from lazytensor.capture.journal import Attribute
from lazytensor.capture.outer import is_ours
from lazytensor.capture.plain import Handle, Plain
from lazytensor.capture.session import active
from lazytensor.capture.values import ATOMS, CONSTANTS, UNBOUND, Substitute, is_number, python_type
from lazytensor.errors import LazyTensorError, MissingAttributeError, user_line
from lazytensor.graph.shapes import is_static
from lazytensor.statics import StaticFunction
from lazytensor.tensor.aliasing import alias_of
from lazytensor.tensor.tensor import Tensor, is_weak, size_value, total_size

_CONTAINERS = (list, tuple, set, collections.deque, *records.DICTS)


def read(owner: Any, name: str) -> Any:
    """As `get`, for a caller that is `distributed` itself, and may catch the error of one option."""
    session, owner = active(), _holder(owner, name)
    kind = type(owner)
    if kind in (Tensor, np.ndarray):
        check_of_array(owner, name)
    if kind is Tensor:
        return _of_tensor(owner, name)
    if caught.leaves_to_run(owner, name):
        return caught.attribute(owner, name)
    if kind is collections.defaultdict and name == "default_factory":
        return members.factory_of(owner)
    if (
        kind in ATOMS
        or kind is np.ndarray
        or (kind in _CONTAINERS and (hasattr(kind, name) or not kind.__dictoffset__))
    ):
        return getattr(owner, name)
    if name == "__dict__" and isinstance(owner, ModuleType | type):
        return variables_of(owner)
    if isinstance(owner, ModuleType):
        if (
            kind_of(owner) in (Kind.PURE, Kind.OURS, Kind.FOREIGN)
            or members.attribute(owner, name).get() is UNBOUND
        ):
            hook = vars(owner).get("__getattr__")
            if name not in vars(owner) and hook and kind_of(hook) is Kind.WALKED and not hasattr(kind, name):
                return session.call(members.attribute(owner, "__getattr__").get(), (name,), {})
            return _of_library(owner, name)
        if (found := members.bound(members.attribute(owner, name).get())) is UNBOUND:
            raise AttributeError(f"module {owner.__name__!r} has no attribute {name!r}")
        return found
    if kind is CellType and name == "cell_contents":
        return members.bound(members.cell(owner, "a cell").get())
    if kind is Handle:
        if inspect.isroutine(getattr(owner.example, name, None)):
            return functools.partial(handles.bound_method, owner, name)
        return _on_host(owner, name)
    if is_foreign(owner):
        if isinstance(
            method := inspect.getattr_static(kind, name, None), FunctionType | MethodDescriptorType
        ):
            return MethodType(method, owner)
        return foreign.call(getattr, (owner, name), {}, f"the attribute {name}")
    if kind is super:
        kinds = owner.__self_class__.__mro__
        found = classes.lookup(kinds[kinds.index(owner.__thisclass__) + 1 :], name)
        instance = None if owner.__self__ is owner.__self_class__ else owner.__self__
        return getattr(owner, name) if found is UNBOUND else _bound(found, instance, owner.__self_class__)
    if isinstance(owner, type):
        is_own = is_users(owner) and not name.startswith("__")
        found = classes.lookup(owner.__mro__, name) if is_own else UNBOUND
        if found is UNBOUND and is_own and is_users(kind):  # a metaclass of the user's
            if (found := classes.lookup(kind.__mro__, name)) is not UNBOUND:
                return _bound(found, owner, kind)
            if hook := classes.special(owner, "__getattr__"):
                return session.call(hook, (name,), {})
        return session.run(getattr, owner, name) if found is UNBOUND else _bound(found, None, owner)
    if has_own_state(owner) or name in reaching.added_to(owner):
        return _of_object(owner, name)
    if _is_generators_state(owner, name):
        return _on_host(owner, name)
    if (shadow := session.outer.shadows.get(Attribute(owner, name).key)) is not None and shadow.is_written:
        return session.present(shadow.get())  # by one of its library's methods
    if _shows_items(owner, name) and members.bound(members.entry(owner, name).get()) is not UNBOUND:
        return members.bound(members.entry(owner, name).get())
    if isinstance(getattr(kind, name, None), property) and session.outer.shadows.written(owner, Attribute):
        return direct.simply(getattr, owner, name)
    with _guarding_absence(owner, name):
        found = session.run(getattr, owner, name)
    is_method = type(found) is BuiltinFunctionType and found.__self__ is owner
    if session.is_outer(owner) and not is_method:
        if (is_number(found) or type(found) in (np.ndarray, *_CONTAINERS)) and session.is_on_host(owner):
            return _on_host(owner, name)
        source, guards = session.outer.sources[id(owner)], session.outer.guards
        read = guards.read(source, f"getattr({{}}, {guards.constant(name)})", name, f"{source.label}.{name}")
        return session.outer.adopt(found, read)
    return session.present(found)


get = distributed(read)


def _on_host(owner: Any, name: str) -> Any:
    kind = type(owner.example if type(owner) is Handle else owner)
    return host.call(getattr, (owner, name), {}, f"reading {kind.__name__}.{name}")


def _holder(owner: Any, name: str) -> Any:
    """A compiled object has the attributes of the one that it wraps."""
    if isinstance(owner := definite(owner), StaticFunction) and (inner := owner._holder(name)) is not owner:
        return active().outer.objects.get(id(inner), (inner,))[-1]
    return owner


def _of_library(module: ModuleType, name: str) -> Any:
    """A user may replace even a library's constant, or a function of it."""
    session, guards = active(), active().outer.guards
    try:
        found = session.run(getattr, module, name)
        is_object = not (callable(found) or isinstance(found, CONSTANTS))  # such as mpmath's context
        is_shared = is_object and package_of(module) not in ("numpy", "lazytensor")
        return session.outer.rooted(found, f"{module.__name__}.{name}") if is_shared else found
    finally:  # since reading it may be what puts it there
        if not session.journal.knows(module) and kind_of(module) is not Kind.OURS:
            guards.require_entry(vars(module), name)


@contextlib.contextmanager
def _guarding_absence(owner: Any, name: str) -> Iterator[None]:
    """A library's object may gain an attribute, as an estimator does when it is fitted."""
    try:
        yield
    except AttributeError:
        outer = active().outer
        if (source := outer.sources.get(id(owner))) is not None:
            outer.guards.require(f"not hasattr({source.name}, {outer.guards.constant(name)})")
        raise


def _shows_items(owner: Any, name: str) -> bool:
    """Whether it is a library's dict whose attributes are its items, as an `OptimizeResult` is."""
    return isinstance(owner, dict) and hasattr(type(owner), "__getattr__") and not hasattr(type(owner), name)


def _is_generators_state(owner: Any, name: str) -> bool:
    """Only the run has it, since that makes the draws."""
    return name == "state" and module_of(owner).startswith("numpy.random")


def has_own_state(owner: Any) -> bool:
    """Whether the walker follows its attributes one by one."""
    kind = type(owner)
    return is_users(kind) or is_namespace(owner) or kind is FunctionType


def check_of_array(array: Any, name: str, is_assigned: bool = False) -> None:
    """The trace has only an array's numbers: not its address, nor what a subclass adds."""
    active().ask_object(array, name, is_assigned)
    if name == "ctypes":
        raise MissingAttributeError(
            f"{user_line()}: an array in compiled code has no fixed address. Pass the array itself, to a "
            "function whose argtypes come from np.ctypeslib.ndpointer"
        )
    if hasattr(np.ndarray, name):
        return
    _, label, real = active().subclassed.get(id(array), (None, "", None))
    if found := active().outer.original(array):
        label, real = found[0].label, found[1]
    if isinstance(real, np.ndarray) and hasattr(real, "__dict__" if is_assigned else name):
        raise MissingAttributeError(
            f"{user_line()}: compiled code has only the numbers of {label}, which is a "
            f"{type(real).__name__}. Use its .{name} outside the function, or keep that in another object"
        )


def _of_tensor(x: Tensor, name: str) -> Any:
    if name == "shape":
        return tuple(map(size_value, x.shape))
    if name == "size" and not is_static(x.shape):
        return total_size(x)
    if name in ("__class__", "bit_length"):
        widening.reveal(x)
    if name == "__class__":
        return python_type(x)
    if is_weak(x) and name in ("real", "imag"):
        return numbers.as_python(getattr(x, name))
    if name == "bit_length" and python_type(x) is int:
        return functools.partial(prelude.bit_length, x)
    if name == "conjugate" and is_weak(x):
        return functools.partial(numbers.as_python, x.conjugate())
    if name in ("tofile", "dump", "tobytes") and python_type(x) is np.ndarray:
        return functools.partial(getattr(np.ndarray, name), x)
    if name == "is_integer" and not x.shape:
        return functools.partial(numbers.as_python, x % 1 == 0)
    return getattr(x, name)


def _is_data_descriptor(found: Any) -> bool:
    return hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType)


def _of_object(owner: Any, name: str) -> Any:
    try:
        hook = classes.special(owner, "__getattribute__")
        return active().call(hook, (name,), {}) if hook else get_plainly(owner, name)
    except AttributeError:
        if (hook := classes.lookup(type(owner).__mro__, "__getattr__", peeks=True)) is UNBOUND:
            raise
    return active().call(hook, (owner, name), {})


def get_plainly(owner: Any, name: str) -> Any:
    """`object.__getattribute__`."""
    kinds = type(owner).__mro__
    if name == "__dict__" and type(owner).__dictoffset__:
        return variables_of(owner)
    inherited = classes.lookup(kinds, name, peeks=True)
    if not (_is_data_descriptor(inherited) and hasattr(type(inherited), "__get__")):
        if (found := members.bound(members.attribute(owner, name).get())) is not UNBOUND:
            return found
        if isinstance(inherited, MemberDescriptorType) or classes.lookup(kinds, name) is UNBOUND:
            raise AttributeError(
                f"{type(owner).__name__!r} object has no attribute {name!r}", name=name, obj=owner
            )
    return _bound(classes.lookup(kinds, name), owner, type(owner))


def variables_of(owner: Any) -> Any:
    """`vars(owner)`, whose items are the same places as the attributes. That of a class is a copy."""
    outer = (session := active()).outer
    own = vars(owner := outer.holder(owner))
    if isinstance(owner, ModuleType):
        return own if session.is_outer(own) else outer.rooted(own, "")
    if isinstance(owner, type):
        return _of_class(owner) if is_users(owner) and not session.journal.knows(owner) else own
    if session.is_outer(owner):
        own = outer.part(owner, outer.sources[id(owner)], "__dict__")
        outer.shadows.note_namespace(owner, own)
    elif own is not owner:
        session.namespaces[id(own)] = owner
    return own


def _of_class(kind: type) -> dict[str, Any]:
    session, names = active(), tuple(vars(kind))
    guards = session.outer.guards
    guards.require(f"tuple({guards.constant(kind)}.__dict__) == {guards.constant(names)}")
    names += tuple(session.outer.shadows.written(kind, Attribute))
    found = {name: x for name in names if (x := members.attribute(kind, name).get()) is not UNBOUND}
    session.borrowed[id(found)] = found, "the __dict__ of a class cannot be written to. Use setattr"
    return found


def _bound(found: Any, instance: Any, kind: type) -> Any:
    """What a class's attribute gives through an instance, or with None through the class."""
    session = active()
    if not hasattr(type(found), "__get__"):
        return session.present(found)
    if session.is_outer(found) and not isinstance(found, FunctionType):
        session.outer.pin(found)
    if isinstance(found, staticmethod):
        return found.__func__
    if isinstance(found, classmethod):
        return MethodType(found.__func__, kind)
    if isinstance(found, FunctionType) or (
        callable(found) and (is_ours(type(found)) or hasattr(found, "__wrapped__"))
    ):
        return found if instance is None else MethodType(found, instance)
    if instance is not None and isinstance(found, property | DynamicClassAttribute) and found.fget:
        return session.call(found.fget, (instance,), {})
    if instance is not None and isinstance(found, functools.cached_property):
        return _cached(found, instance)
    if (
        instance is not None
        and type(found) is functools.singledispatchmethod
        and inspect.isfunction(found.func)
    ):
        return functools.partial(prelude.dispatched, found.dispatcher.dispatch, instance)
    if isinstance(found, GetSetDescriptorType) and session.is_outer(instance):  # as `__defaults__` is
        return session.outer.part(instance, session.outer.sources[id(instance)], found.__name__)
    if (result := classes.call_special(found, "__get__", instance, kind)) is not NotImplemented:
        return result
    if session.is_outer(instance) and _is_data_descriptor(found):  # as a field of a ctypes.Structure is
        return host.call(found.__get__, (instance, kind), {})
    return session.present(found.__get__(instance, kind))


def _cached(found: functools.cached_property[Any], instance: Any) -> Any:
    session = active()
    draws, value = session.draws, session.call(found.func, (instance,), {})
    if session.draws > draws and id(instance) in session.private:
        raise LazyTensorError(
            f"{user_line()}: a transform such as grad or vmap has only a copy of this object, so it would "
            f"draw {found.attrname} again at each call. Read that once before the call"
        )
    session.write(members.attribute(instance, str(found.attrname)), value)
    return value


@distributed
def assign(owner: Any, name: str, value: Any) -> None:
    """With UNBOUND for `value`, it deletes."""
    session, owner = active(), _holder(owner, name)
    if type(owner) in (Tensor, np.ndarray):
        _assign_to_array(owner, name, Plain().of(value))
    elif is_foreign(owner):
        foreign.call(setattr, (owner, name, value), {})
    elif isinstance(owner, ModuleType | type) or name in reaching.added_to(owner):
        session.write(members.attribute(owner, name), value)
    elif name == "__dict__" and session.is_outer(value):
        raise LazyTensorError(
            f"{user_line()}: compiled code cannot share a __dict__. Hold the dict as an attribute"
        )
    elif has_own_state(owner):
        hook = classes.lookup(
            type(owner).__mro__, "__delattr__" if value is UNBOUND else "__setattr__", peeks=True
        )
        is_plain = type(hook) is WrapperDescriptorType and hook.__name__.endswith("attr__")
        is_plain |= package_of(hook) == "torch" and not is_foreign(value)  # a Module's, which sorts tensors
        if is_plain or not is_users(type(owner)):
            assign_plainly(owner, name, value)
        else:
            session.call(hook, (owner, name) if value is UNBOUND else (owner, name, value), {})
    elif isinstance(owner, Substitute):  # which has only what its own methods use
        if name in vars(owner):
            session.write(members.attribute(owner, name), Plain().of(value))
        elif getattr(owner, name, UNBOUND) is not value:  # as it is after +=
            _refuse_assignment(owner, name)
    elif type(owner) in ATOMS or (name == "__context__" and not session.is_outer(owner)):
        setattr(owner, name, value)  # which raises, or only mends a traceback
    elif _shows_items(owner, name):
        session.write(members.entry(owner, name), value)
    elif (
        session.is_outer(owner)
        or session.journal.is_older(owner)
        or type(owner) is Handle
        or _is_generators_state(owner, name)
    ):
        if kind_of(owner) is Kind.HOST or type(owner) is Handle:
            host.call(setattr, (owner, name, value), {}, discards=True)
        elif not (name in getattr(owner, "__dict__", ()) and read(owner, name) is value):  # as after +=
            _refuse_assignment(owner, name)
    else:
        setattr(owner, name, Plain().of(value))


def assign_plainly(owner: Any, name: str, value: Any) -> None:
    """`object.__setattr__`."""
    session, kind = active(), type(owner)
    found = classes.lookup(kind.__mro__, name, peeks=True)
    given = () if value is UNBOUND else (value,)
    if isinstance(found, property) and (hook := found.fset if given else found.fdel):
        session.call(hook, (owner, *given), {})
    elif isinstance(found, GetSetDescriptorType) and (
        session.is_outer(owner) or session.journal.is_older(owner)
    ):
        _refuse_assignment(owner, name)  # as of `__class__`, which the interpreter keeps and no shadow can
    elif _is_data_descriptor(found):
        session.call(found.__set__ if given else found.__delete__, (owner, *given), {})
    elif (not hasattr(owner, "__dict__") and not isinstance(found, MemberDescriptorType)) or (
        not given and members.bound(members.attribute(owner, name).get()) is UNBOUND
    ):
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
    else:
        session.write(members.attribute(owner, name), value)


def _refuse_assignment(owner: Any, name: str) -> NoReturn:
    raise LazyTensorError(
        f"{user_line()}: compiled code cannot assign to the attribute {name} of this {type(owner).__name__}. "
        "Do that outside the compiled function"
    )


def _assign_to_array(array: Any, name: str, value: Any) -> None:
    session = active()
    check_of_array(array, name, is_assigned=True)
    if name != "shape":
        setattr(session.target(array, isinstance(value, Tensor)), name, value)
        return
    root = alias_of(array).root if isinstance(array, Tensor) else array
    is_callers = (
        id(array) in session.arguments
        or id(array) in session.outer.copies
        or any(array is x.tensor for x in session.outer.inputs)
    )
    if is_callers or session.journal.is_older(session.owner(root)):
        raise LazyTensorError(
            f"{user_line()}: the shape of this array cannot be set here: write x = x.reshape({value})"
        )
    session.replaced[id(array)] = array, direct.simply(np.reshape, array, value)
