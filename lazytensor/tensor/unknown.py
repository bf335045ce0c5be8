"""The errors for asking the value of a placeholder or of a traced argument."""

import itertools
import sys
import traceback
from collections.abc import Iterable
from typing import NoReturn

import numpy as np

from lazytensor.errors import LazyTensorError, is_ours, user_line
from lazytensor.graph.graph import topological_order
from lazytensor.graph.nodes import Input, Node
from lazytensor.tensor.arrays import HOW_TO_CONVERT, has_own_arithmetic
from lazytensor.tensor.history import history_of
from lazytensor.tensor.scopes import current, stack

PLAIN_WRITE = "a write into a NumPy array (`a += x` or `out=a`)"
RUN = "<run>"  # the name of the input that all effects depend on

# What was asked, and the one change that fits. The front end compiles the rest, where it has the source.
_FIXES = {
    "bool()": "write np.where(condition, a, b), or lt.cond",
    "float()": "use NumPy's functions, as in np.exp for math.exp",
    "int()": "write x.astype(int), which stays an array",
    PLAIN_WRITE: "make that array with np.zeros_like(x)",
    "np.asarray()": "write lt.asarray",
    "a size, count or list index": "pass a Python int, which is static",
    "a shift, count or width": "pass Python ints, which are static",
    "`is` of numbers": "write ==, or np.isnan",
    "a list index": "make the list an array",
    "a key of a dict or set": "keep the values in an array, and index that",
}
_COMPILED = ("bool()", "float()", "int()", PLAIN_WRITE, "np.asarray()")
_SCIPY_PLAIN = ("logsumexp", "softmax", "log_softmax")  # no ufuncs, so they ask for values
_IN_PLACE = ("fill_diagonal", "place", "put", "put_along_axis")  # their target is what must change
_INSTALLED = ("site-packages", "dist-packages")


def _place() -> str:
    """The user's line. Where another library asked for the value, the line that called that library too."""
    lines = (user_line(skip) for skip, _ in enumerate(traceback.walk_stack(sys._getframe())))
    asking = next(lines)
    for line in itertools.chain([asking], lines):
        if line and not any(folder in line.file for folder in _INSTALLED):
            return str(line) if line == asking else f"{line}, through another library's {asking}"
    return str(asking)


def _namesake() -> str | None:
    """The advice when it is a function of NumPy or SciPy that asked, and ours would not have."""
    called, found = None, None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_qualname.partition(".")[0]
        if name in _SCIPY_PLAIN and module.startswith("scipy.special"):
            return f"call lt.special.{name}, which takes the same arguments as SciPy's"
        if module.startswith("numpy."):
            called, found = name, frame.f_globals.get(name)
        elif module.startswith("lazytensor."):
            called = None
        elif called:
            break
    if called == "AxisConcatenator":
        return "write lt.r_ and lt.c_ for np.r_ and np.c_"
    if called is None or called in _IN_PLACE or called not in sys.modules["lazytensor"].__all__:
        return None
    if found is not getattr(np, called, None):  # np.polynomial, np.ma and np.emath reuse names
        return None
    return f"call lt.{called}: NumPy's does not look for traced values in a list, nor in every argument"


def _conversion() -> str | None:
    """The advice when a method of a table or a quantity asked, having met a traced value."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_argcount and not is_ours(frame):
            kind: type = type(frame.f_locals.get(frame.f_code.co_varnames[0]))
            if has_own_arithmetic(kind):
                return f"take the plain numbers of the {kind.__name__} first, {HOW_TO_CONVERT}"
    return None


def _scipy_advice() -> str | None:
    """The advice when SciPy's own code asked, since the user cannot change that line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    packages = (module.partition(".")[0] for module in modules)
    if next((package for package in packages if package not in ("lazytensor", "numpy")), None) != "scipy":
        return None
    return (
        "write this step with NumPy's functions (np.linalg and np.fft too) and lt.special, or call SciPy "
        "outside the traced function: most of SciPy works only on values"
    )


def _without_source(request: str) -> str | None:
    """The advice when the front end would have compiled this, had it found the source."""
    names = [scope.owner for scope in stack() if scope.kind == "unwalked"]
    if not names or request not in _COMPILED:
        return None
    return f"define {names[0]} in a file: its source was not found, or has changed, so it ran as it is"


def refuse(node: Node, request: str) -> NoReturn:
    """Say that `request` needs the value of `node`, why it has none, and what to do."""
    unbound = [leaf for leaf in topological_order([node]) if isinstance(leaf, Input) and leaf.value is None]
    if not unbound:
        raise LazyTensorError(
            f"{user_line()}: {request} needs the value of an array with a named size, which is not known "
            "until the call. Make a Program with lt.compile(inputs, outputs) and call that"
        )
    for leaf in unbound:
        if history_of(leaf).trace not in (None, current.scope.trace):
            refuse_foreign(leaf)
    if not current.scope.in_body:
        refuse_leaks(unbound)
    inner = [leaf for leaf in unbound if history_of(leaf).is_body_parameter]
    named = [repr(leaf.name) for leaf in (inner or unbound)[:3] if leaf.name not in (None, "", RUN)]
    names = ", ".join(named) or "without a name"
    which = f"s {names}, which have none" if len(named) > 1 else f" {names}, which has none"
    if inner:
        cause = f"the value{which} while a loop's body, vmap or a custom rule is traced"
        fix = _FIXES.get(request, "return it from the function and read it there")
    elif all(leaf.name == RUN for leaf in unbound):
        cause = "a random draw or a host call, which is made only when the program runs"
        fix = _FIXES.get(request, "make that call outside the function")
    elif (trace := history_of(unbound[0]).trace) is None:
        cause = f"the placeholder{which}"
        fix = "make a Program with lt.compile(inputs, outputs) and call that with arrays"
        fix += f". Within the graph, {_FIXES[request]}" if request in _FIXES else ""
    else:
        cause = f"the argument{which} while {trace.name} is traced"
        fix = _FIXES.get(request, "return it from the function and read it there")
    fix = _conversion() or _without_source(request) or _namesake() or _scipy_advice() or fix
    error = LazyTensorError(
        f"{_place()}: {request} needs a value, but this depends on {cause}. Instead, {fix}"
    )
    vars(error).update(request=request, unknown=unbound)  # by which the front end may find another way
    raise error


def refuse_leaks(inputs: Iterable[Input]) -> None:
    """Outside every body, refuse the parameters that one was traced on."""
    for node in inputs:
        if history_of(node).is_body_parameter:
            refuse_foreign(node)


def refuse_foreign(leaf: Input) -> NoReturn:
    """Refuse a value that comes from another trace, or from a placeholder that is not an input."""
    trace = history_of(leaf).trace
    name = repr(leaf.name) if leaf.name else f"{leaf.dtype}{list(leaf.shape)}"
    if history_of(leaf).is_body_parameter:
        raise LazyTensorError(
            f"{user_line()}: this uses a value that leaked out of the loop or vmap at {leaf.origin}, where "
            f"it came from {name}. Return it from the body instead of keeping it in a variable, attribute "
            "or container"
        )
    if trace is None:
        raise LazyTensorError(
            f"{user_line()}: the result depends on the placeholder {name}, made at {leaf.origin}, which is "
            "not one of the inputs. Add it to them"
        )
    how = "leaked out of" if trace.finished else "belongs to another thread's trace of"
    raise LazyTensorError(
        f"{user_line()}: this uses a traced value that {how} {trace.name}, where it came from the argument "
        f"{name}. Return it from that function instead of keeping it in a variable, attribute or container"
    )
