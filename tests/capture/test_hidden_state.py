"""State that is reached in roundabout ways, and the identity of what is stored."""

import array
import collections
import contextlib
import dataclasses
import enum
import functools
import io
import operator
import queue
import sys
import threading
import types
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


class Point:
    def __init__(self):
        self.k = 1.0


class Items(list):
    pass


class Pair(tuple):
    pass


class Number(float):
    pass


class Members(dict):
    def __init__(self):
        self.__dict__ = self


def with_metaclass(p):
    class Meta(type):
        k = property(lambda _: p.k)

    kind = Meta("Kind", (), {})
    return lambda: kind.k


def with_module_hook(p):
    module = types.ModuleType("settings")
    module.__getattr__ = lambda name: getattr(p, name)
    return lambda: module.k


def with_factory(p):
    kind = dataclasses.make_dataclass("Kind", [("k", float, dataclasses.field(default_factory=lambda: p.k))])
    return lambda: kind().k


def closed(make, read):
    def route(p):
        held = make(p)
        return lambda: read(held)

    return route


def imported():
    import hidden_settings

    return hidden_settings.k


def directly(p):
    return lambda: p.k


ROUTES = {
    "object array": (Point, closed(lambda p: np.array([p]), lambda a: a[0].k)),
    "set": (Point, closed(lambda p: {p}, lambda s: sum([p.k for p in s]))),
    "key": (Point, closed(lambda p: {p: 0}, lambda d: sum([p.k for p in d]))),
    "view": (Point, closed(lambda p: vars(p).values(), sum)),
    "proxy": (Point, closed(lambda p: types.MappingProxyType(vars(p)), lambda d: d["k"])),
    "getter": (Point, lambda p: lambda: operator.attrgetter("K".lower())(p)),
    "ufunc": (Point, closed(lambda p: np.frompyfunc(lambda t: t * p.k, 1, 1), lambda f: float(f(1.0)))),
    "default": (Point, closed(lambda p: collections.defaultdict(lambda: p.k), lambda d: d.copy()[0])),
    "metaclass": (Point, with_metaclass),
    "module hook": (Point, with_module_hook),
    "factory": (Point, with_factory),
    "enum": (lambda: enum.Enum("Kind", "A", module=__name__).A, directly),
    "list": (Items, directly),
    "tuple": (Pair, directly),
    "float": (Number, directly),
    "function": (lambda: lambda: None, directly),
    "import": (lambda: sys.modules["hidden_settings"], lambda _: imported),
}


@pytest.mark.parametrize("in_a_nest", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_a_change_is_seen(route, in_a_nest, monkeypatch):
    def nest(x):
        total = 0.0
        for _ in range(2):
            for _ in range(2):
                total += read()
        return x * total / 4

    monkeypatch.setitem(sys.modules, "hidden_settings", types.ModuleType("hidden_settings"))
    make, reader = ROUTES[route]
    read = reader(owner := make())
    compiled = lt.jit(nest if in_a_nest else lambda x: x * read())
    for owner.k in (1.0, 2.0, 5.0):
        assert compiled(X).tolist() == (X * owner.k).tolist()


def bound_methods(jit):
    a = np.ones(3)
    dot = a.dot
    f = jit(lambda x: dot(x))
    return [f(X) for a[0] in (1, 2, 3)]


def a_new_overload(jit):
    scale = functools.singledispatch(lambda _: 1.0)
    f = jit(lambda x: x * scale("a"))
    return [f(X), bool(scale.register(str, lambda _: 5.0)), f(X)]


def unlisted_outputs(jit):
    total = np.zeros(3)
    jit(lambda: np.sum(np.ones((2, 3)), 0, None, total))()
    return total


def the_order_of_keys(jit):
    def rotate():
        table.get("d")
        key = next(iter(table))
        table[key] = table.pop(key)
        table["c"], table["d"] = 3.0, 4.0
        return list(table)

    table, f = {"a": 1.0, "b": 2.0}, jit(rotate)
    return [f(), list(table), f(), list(table)]


def attributes_as_items(jit):
    def count():
        both.k += 1
        local.k += 1
        return both["k"] + local.k

    both, local, f = Members(), threading.local(), jit(count)
    both.k = local.k = 0.0
    return [float(f()), float(f())]


def stored_views(jit):
    def keep(x):
        s.best, s.flat = s.rows[np.argmax(x)], s.rows.reshape(-1)
        s.head, s.whole = (doubled := x * 2)[:2], doubled
        s.zeros = np.zeros(4)
        s.tail = s.zeros[2:]

    s = SimpleNamespace(rows=np.zeros((3, 2)))
    jit(keep)(X)
    s.rows[2], s.whole[0], s.zeros[3] = 7, 8, 9
    return s


def stored_under_a_condition(jit):
    def choose(x):
        s.chosen = s.a if x[0] > 0 else s.b
        for value in x:
            if value > 5:
                s.kept = x * value

    s = SimpleNamespace(a=np.zeros(3), b=np.ones(3), kept=(kept := np.zeros(3)))
    f = jit(choose)
    f(X)
    seen = [s.chosen is s.a, s.kept is kept]
    f(X * -1), f(X * 2)
    return [*seen, s.kept]


def stored_library_objects(jit):
    def make(x):
        s.raw, s.rng, s.scale = bytearray(1), np.random.default_rng(1), functools.partial(max, x[0])
        return s.rng.normal()

    s, f = SimpleNamespace(), jit(make)
    f(X)
    s.raw[0], first = 1, s.rng
    first.normal(), f(X * 2)
    return [s.raw[0], first.normal(), s.rng.normal(), s.scale(0)]


def read_after_a_host_call(jit):
    def put(x):
        tasks.put(1)
        numbers.append(1.0)
        return x * tasks.unfinished_tasks + len(numbers)

    tasks, numbers, f = queue.Queue(), array.array("d"), jit(put)
    return [f(X), f(X)]


def printing(jit):
    f = jit(lambda x: print(np.ones(2) / 7, record))
    record = dataclasses.make_dataclass("Record", ["k"])(1.0)
    with contextlib.redirect_stdout(printed := io.StringIO()):
        for record.k in (1, 2, 3, 4):
            with np.printoptions(precision=record.k):
                f(X)
    return printed.getvalue()


@pytest.mark.parametrize(
    "scenario",
    [
        bound_methods,
        a_new_overload,
        unlisted_outputs,
        the_order_of_keys,
        attributes_as_items,
        stored_views,
        stored_under_a_condition,
        stored_library_objects,
        read_after_a_host_call,
        printing,
    ],
)
def test_it_observes_what_python_does(scenario, same_story):
    same_story(scenario)


@pytest.mark.parametrize("in_a_nest", [False, True])
def test_a_library_that_draws_by_itself_draws_at_each_call(in_a_nest):
    def once():
        return kde.resample(1)[0, 0]

    kde = pytest.importorskip("scipy.stats").gaussian_kde(X)
    f = lt.jit((lambda: sum([once() for _ in range(2) for _ in range(2)])) if in_a_nest else once)
    assert len({float(f()) for _ in range(3)}) == 3


def test_a_loop_outside_any_trace_sees_overlapping_arrays():
    def body(i, total):
        whole[0] += 1
        return total + flipped[-1]

    whole = np.zeros(3)
    flipped = whole[::-1]
    assert lt.fori_loop(0, 3, body, 0.0) == 1 + 2 + 3


def test_a_write_through_nditer_raises():
    def double():
        for element in np.nditer(a, op_flags=["readwrite"]):
            element[...] = 2 * element

    a = np.ones(3)
    with pytest.raises(lt.LazyTensorError, match=r"cannot (change|write)"):
        lt.jit(double)()


def test_a_table_is_not_changed_in_place():
    series = pytest.importorskip("pandas").Series([1.0])
    with pytest.raises(TypeError, match="cannot change this Series"):
        lt.jit(lambda: series.update(series + 1))()


def test_a_change_that_cannot_be_made_raises():
    a = np.ones(3)
    with pytest.raises(lt.LazyTensorError, match="cannot change a in this way"):
        lt.jit(lambda: a.byteswap(True))()
