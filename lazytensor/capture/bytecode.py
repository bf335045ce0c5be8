"""What a function's bytecode tells of the names that it uses and the writes that it may make."""

import dis
import functools
import inspect
from types import CodeType, FunctionType, MethodType
from typing import Any

from lazytensor.capture.callables import Kind, kind_of

_MUTATORS = frozenset(
    "append appendleft extend insert remove pop popleft popitem clear sort reverse add discard update "  # noqa: SIM905
    "setdefault setattr fill put copyto at heappush heappop insort".split()
)


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The global names that it uses, and all its names and strings, any of which may be an attribute's."""
    kinds = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "STORE_GLOBAL", "DELETE_GLOBAL")
    found = {step.argval for step in dis.get_instructions(code) if step.opname in kinds}
    names = {*code.co_names, *[x for x in code.co_consts if isinstance(x, str)]}
    for inner in [names_in(x) for x in code.co_consts if isinstance(x, CodeType)]:
        found, names = found | inner[0], names | inner[1]
    return frozenset(found), frozenset(names)


@functools.lru_cache(maxsize=1024)
def imports(code: CodeType) -> list[str]:
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"]
    return own + [name for x in code.co_consts if isinstance(x, CodeType) for name in imports(x)]


@functools.lru_cache(maxsize=1024)
def _stores(code: CodeType) -> frozenset[str]:
    """What it assigns to or deletes, other than its own variables: GLOBAL, DEREF, ATTR, SUBSCR or SLICE."""
    found = {
        step.opname.split("_")[1]
        for step in dis.get_instructions(code)
        if step.opname.startswith(("STORE_", "DELETE_"))
        and not (step.opname.endswith("DEREF") and step.argval in code.co_cellvars)
    }
    inner = [_stores(x) for x in code.co_consts if isinstance(x, CodeType)]
    return frozenset(found - {"FAST", "NAME"}).union(*inner)


def assigns_globals(code: CodeType) -> bool:
    return "GLOBAL" in _stores(code)


def assigns_outer_variables(code: CodeType) -> bool:
    return not _stores(code).isdisjoint(("GLOBAL", "DEREF"))


@functools.lru_cache(maxsize=1024)
def may_write(code: CodeType) -> bool:
    """Whether it has a store, an operator in place, an `out=`, or a method such as `append`."""
    steps = dis.get_instructions(code)
    return (
        bool(_stores(code))
        or any(x.opname == "BINARY_OP" and x.argrepr.endswith("=") for x in steps)
        or any(type(x) is tuple and "out" in x for x in code.co_consts)
        or not names_in(code)[1].isdisjoint(_MUTATORS)
        or any(may_write(x) for x in code.co_consts if isinstance(x, CodeType))
    )


def may_change_its_owner(method: Any) -> bool:
    """Whether the user's method, or another of its class that it names, has a way to change state."""
    found = [method.__func__] if type(method) is MethodType else []
    for function in found:
        if type(function) is FunctionType and kind_of(function) is Kind.WALKED:
            if may_write(function.__code__):
                return True
            names = names_in(function.__code__)[1]
            others = [inspect.getattr_static(type(method.__self__), name, None) for name in names]
            found += [x for x in others if type(x) is FunctionType and x not in found]
    return False
