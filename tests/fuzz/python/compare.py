"""Runs a module of `writer` in Python and compiled, and says how the two differ."""

import contextlib
import copy
import hashlib
import io
import random
import sys
import traceback
import types
import warnings
from typing import NamedTuple

import numpy as np

import lazytensor as lt
from lazytensor.errors import InternalError, Refusal
from tests.fuzz.python.writer import SIZE

CALLS = 4
MODES = ("jit", "grad", "jit_grad", "jvp", "vmap")
STATE = ("RATE", "COUNT", "FLAG", "TABLE", "config", "model", "history", "rng", "dice")
EXPECTED = (ValueError, LookupError, AssertionError, ZeroDivisionError)
MOST_LINES = 50_000


class Verdict(NamedTuple):
    kind: str  # passed, invalid, refused, slow, crashed or wrong
    topic: str = ""  # what shrinking keeps
    detail: str = ""


class Invalid(BaseException):
    """Python gives no answer to hold the compiler to."""


def load(source, folder):
    path = folder / f"program_{hashlib.sha1(source.encode()).hexdigest()[:12]}.py"
    if not path.exists():
        path.write_text(source)
    module = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(source, str(path), "exec"), vars(module))
    return module


def arguments(call, nudge=0.0):
    """The arguments of one call, moved by `nudge` along `direction()`."""
    draws = np.random.default_rng(call)
    values = [draws.normal(size=shape) for shape in (SIZE, SIZE, (SIZE, 3), ())]
    x, y, m, t = (value + nudge * step for value, step in zip(values, direction(), strict=True))
    return [x, y, m, float(t), np.int64((4, 7, 0, 9)[call])]


def direction():
    draws = np.random.default_rng(99)
    return [*(draws.normal(size=shape) for shape in (SIZE, SIZE, (SIZE, 3))), 0.6]


def snapshot(value):
    if isinstance(value, np.random.Generator):
        return str(value.bit_generator.state)
    if isinstance(value, random.Random):
        return str(hash(value.getstate()[1]))
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(snapshot, value))
    if type(value).__name__ == "Box":
        return snapshot(vars(value))
    return value if isinstance(value, lt.Tensor) else copy.copy(value)


def difference(got, wanted, tolerance=1e-8, path=""):
    """(where, how) the two differ, or None. A scalar's type may be that of another path."""
    if isinstance(wanted, dict | list | tuple):
        keys = list(wanted) if isinstance(wanted, dict) else range(len(wanted))
        if (
            type(got) is type(wanted)
            and len(got) == len(wanted)
            and (type(got) is not dict or list(got) == keys)
        ):
            found = (difference(got[key], wanted[key], tolerance, f"{path}[{key!r}]") for key in keys)
            return next(filter(None, found), None)
    elif isinstance(wanted, str | None):
        if isinstance(got, str | None) and got == wanted:
            return None
    elif isinstance(got, np.ndarray | np.generic | int | float) and np.shape(got) == np.shape(wanted):
        if not np.all(np.abs(wanted) < 1e6):
            raise Invalid
        has_type = not np.ndim(wanted) or got.dtype == wanted.dtype
        if has_type and np.allclose(got, wanted, rtol=tolerance, atol=tolerance):
            return None
    return path, f"{got!r}, where Python has {wanted!r}"


@contextlib.contextmanager
def in_python():
    """Shrinking makes programs that never end or make no sense, and some overflow."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        if (lines := lines + 1) > MOST_LINES or (event == "exception" and not is_expected(argument[1])):
            raise Invalid
        return count if "program_" in frame.f_code.co_filename else None

    def is_expected(error):
        return isinstance(error, (*EXPECTED, StopIteration, GeneratorExit))

    previous = sys.gettrace()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sys.settrace(count)
        try:
            yield
        except Exception:
            raise Invalid from None
        finally:
            sys.settrace(previous)
    if caught:
        raise Invalid


def observe(module, function, args):
    seen = {}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            seen["result"], seen["error"] = snapshot(function(*args)), None
        except EXPECTED as error:
            if isinstance(error, Refusal):
                raise
            is_users = str(error).startswith(("bad", "no ", "'gone"))
            seen["result"], seen["error"] = None, type(error).__name__ + f": {error}" * is_users
            if "math domain" in str(error) or "nonnegative input" in str(error):
                raise Invalid from None  # with no handler, compiled code gives NaN
            if type(error) in (ValueError, KeyError, AssertionError) and not is_users:
                raise
    state = {name: getattr(module, name) for name in STATE if hasattr(module, name)}
    return {"error": seen["error"], "result": seen["result"], "printed": printed.getvalue()} | {
        "arguments": snapshot(args),
        "state": snapshot(state),
    }


def story(module, function, calls, nudges=(0.0,) * CALLS, aliased=False):
    """What each call did."""
    seen = []
    for call in range(calls):
        args = arguments(call, nudges[call])
        if aliased and call == CALLS - 1:
            args[1] = args[0]
        seen.append(observe(module, function, args))
        if seen[-1]["error"] and ":" not in seen[-1]["error"]:  # an operation's, which loses the writes
            seen[-1] |= {"arguments": None, "state": None}
            return seen + [dict(seen[-1]) for _ in range(calls - len(seen))]
        module.between(call + 1)
    return seen


def python_story(source, folder, calls, **options):
    with in_python():
        module = load(source, folder)
        seen = story(module, module.f, calls, **options)
    if any(
        call["error"] is None and np.shape(call["result"] and call["result"][:1]) != (1,) for call in seen
    ):
        raise Invalid
    return seen


def slope(source, folder, call, middle):
    """The derivative of a call's first result along `direction()`, or None at a kink."""
    step, ends = 1e-6, []
    for nudge in (step, -step):
        seen = python_story(source, folder, call + 1, nudges=[0.0] * call + [nudge])[call]
        if seen["error"]:
            return None
        ends.append((seen["result"][0] - middle) / nudge)
    return np.mean(ends) if abs(ends[0] - ends[1]) < 1e-4 * (1 + abs(ends[0])) else None


def transformed(f, mode):
    """`f` under jit, or a function that gives its first result and the slope of that."""
    if mode == "jit":
        return lt.jit(f)

    def first(x, y, m, t, n):
        return f(x, y, m, t, n)[0] * 1.0

    if mode == "vmap":  # each call is a lane beside the first two calls
        lanes = lt.vmap(lambda x, y, m, t, n: first(x.copy(), y.copy(), m.copy(), t, n))
        return lambda *args: [lanes(*map(np.array, zip(args, arguments(0), arguments(1), strict=True)))[0]]
    if mode == "jvp":
        return lambda *args: lt.jvp(lambda *a: first(*a, args[4]), args[:4], tuple(direction()))
    both = lt.value_and_grad(first, argnums=(0, 1, 2, 3))
    both = lt.jit(both) if mode == "jit_grad" else both

    def along(*args):
        value, gradients = both(*args)
        return value, sum(np.sum(g * d) for g, d in zip(gradients, direction(), strict=True))

    return along


def _compare(source, folder, mode):
    calls, aliased = CALLS if mode == "jit" else 2, "ALIASED" in source
    wanted = python_story(source, folder, calls, aliased=aliased)
    if difference(python_story(source, folder, calls, aliased=aliased, nudges=[1e-13] * CALLS), wanted, 1e-9):
        raise Invalid  # rounding decides
    if mode == "vmap" and any(call["error"] for call in wanted):
        raise Invalid
    module = load(source, folder)
    try:
        got = story(module, transformed(module.f, mode), calls, aliased=aliased)
    except Exception as error:
        is_refusal = isinstance(error, Refusal) and not isinstance(error, InternalError)
        where = traceback.extract_tb(error.__traceback__)[-1].name
        ending = "".join(filter(str.isalpha, str(error)))[-25:] * is_refusal
        topic = f"{type(error).__name__} in {where}: {ending}"
        return Verdict("refused" if is_refusal else "crashed", topic, traceback.format_exc(-6))
    for call, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
        slopes = None
        if mode != "jit":
            del ours["arguments"], theirs["arguments"]
            if ours["result"] and theirs["result"]:
                if mode != "vmap":
                    slopes = ours["result"][1], slope(source, folder, call, theirs["result"][0])
                ours["result"], theirs["result"] = ours["result"][0], theirs["result"][0]
        found = difference(ours, theirs)
        if not found and slopes and slopes[1] is not None:
            found = difference(*slopes, 1e-4, "['slope']")
        if found:
            topic = found[0].split("'")[1] + " after an error" * bool(theirs["error"])
            return Verdict(
                "wrong", topic, f"call {call} (error: {theirs['error']}): {found[0]} is {found[1]}"
            )
    return Verdict("passed")


def compare(source, folder, mode):
    try:
        return _compare(source, folder, mode)
    except Invalid:
        return Verdict("invalid")
