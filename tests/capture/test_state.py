"""A compiled function reads and changes the state around it as the plain one does."""

import array
import collections
import copy
import functools
import logging
import os
import time
import types
import zlib
from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt

X = np.arange(1.0, 5.0)
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


@scenario
def attributes_of_instances_and_classes(jit):
    class Spring:
        stiffness = 2.0

        def force(self, x):
            return -self.stiffness * x * getattr(self, "gain", 1)

    class Stiff(Spring):
        pass

    f, spring, seen = jit(lambda part, x: part.force(x)), Stiff(), []
    changes = [
        (Spring, "stiffness", 3.0),
        (Stiff, "stiffness", 4.0),
        (spring, "stiffness", X),
        (spring, "gain", 2),
    ]
    for change in [*changes, (Spring, "force", lambda self, x: x)]:
        seen.append(f(spring, X))
        setattr(*change)
    return seen, f(spring, X)


@scenario
def containers_and_defaults(jit):
    config, table = {"powers": [1, 2], "on": {"a"}}, np.ones(4)

    def helper(x, scale=table):
        return x * scale[0]

    f = jit(lambda x: helper(sum(x**k for k in config["powers"])) + len(config) + ("b" in config["on"]))
    seen = [f(X)]
    for change in (
        lambda: config["powers"].append(3),
        lambda: config.update(more=1),
        lambda: config["on"].add("b"),
        lambda: table.fill(2),
    ):
        change()
        seen.append(f(X))
    return seen


@scenario
def containers_among_the_arguments_are_written(jit):
    @dataclass
    class State:
        u: np.ndarray
        steps: int = 0
        log: list = field(default_factory=list)

    @jit
    def step(params, state):
        params["w"] = params["w"] - 0.1 * state.u
        state.u *= 0.5
        state.steps += 1
        state.log.append(float(state.u[0]))

    params, state = {"w": X}, State(X.copy())
    for _ in range(5):
        step(params, state)
    assert getattr(step, "trace_count", 1) == 1
    return params, state, [type(x).__name__ for x in (state.steps, state.log[0])]


@scenario
def outer_lists_and_deques(jit):
    history, recent, pair = [1.0], collections.deque(maxlen=2), [0.0, X]

    @jit
    def f(x):
        for v in np.tile(x, 3):
            if v > 2:
                history.append(v * len(history))
        recent.append(history[-1])
        pair[0] += sum(recent)
        pair.reverse(), pair.reverse()

    for k in range(4):
        f(X + k)
    return history, list(recent), pair


@scenario
def arrays_that_share_memory(jit):
    grid = types.SimpleNamespace(u=np.zeros(6))
    grid.inner, grid.old = grid.u[1:-1], grid.u

    @jit
    def f(x):
        grid.inner += x
        grid.edge = grid.u[:2]
        return grid.old.sum()

    seen = [f(X), f(X)]
    grid.old = np.ones(6)
    grid.u[0] = 5
    return seen, f(X), grid.u, grid.edge


@scenario
def stored_arrays_keep_their_identity(jit):
    box = types.SimpleNamespace(u=X.copy(), old=None)

    @jit
    def step(x):
        box.old, box.u = box.u, box.u + x
        box.same, box.given = box.u, x
        return box.u

    first, found = box.u, step(X)
    return box.old is first, box.same is box.u is found, box.given is X, step(X)


@scenario
def a_write_under_a_condition(jit):
    best = {"loss": np.inf}

    @jit
    def f(x):
        if x.sum() < best["loss"]:
            best.update(loss=x.sum(), x=x.copy())

    return [f(x) or copy.deepcopy(best) for x in (X, 2 * X, X / 2, X)]


@scenario
def two_arguments_become_one_object(jit):
    @jit
    def f(a, b):
        a.n += 1.0
        return b.n

    first, second = types.SimpleNamespace(n=0.0), types.SimpleNamespace(n=0.0)
    return f(first, second), f(first, first), f(first, second)


@scenario
def a_cached_property_and_a_slot(jit):
    class Slotted:
        __slots__ = ("total",)

    class Model:
        @functools.cached_property
        def table(self):
            return X * 2

        @jit
        def __call__(self, x, out):
            out.total = getattr(out, "total", 0) + (self.table @ x)

    model, out = Model(), Slotted()
    model(X, out), model(X, out)
    model.table = X
    model(X, out)
    return out.total


@scenario
def a_function_with_no_source(jit):
    names = {"np": np, "box": types.SimpleNamespace(k=1.0), "log": [], "total": np.zeros(4), "calls": 0}
    exec("def f(x):\n global calls\n calls += 1\n total[:] += x * box.k\n log.append(x.sum())", names)
    f = jit(names["f"])
    for k in range(4):
        names["box"].k = float(k)
        f(X)
    return names["calls"], names["total"], names["log"]


@scenario
def a_table_is_read_at_each_call(jit):
    frame = pytest.importorskip("pandas").DataFrame({"a": X, "b": -X})
    f = jit(lambda x: x * frame["a"].to_numpy() + frame.b.mean() + len(frame))
    seen = [f(X)]
    frame.loc[0] = 10.0
    return seen, f(X)


@scenario
def objects_of_other_libraries_change_in_place(jit):
    line, buffer, entries = np.poly1d([1.0, 2.0]), array.array("d", [1, 2]), {"k": 1.0}
    view = types.MappingProxyType(entries)
    f = jit(lambda x: x * line(2.0) + buffer[0] * len(buffer) + view["k"])
    seen = [f(X)]
    for change in (lambda: line.coeffs.fill(3), buffer.reverse, buffer.pop, lambda: entries.update(k=5.0)):
        change()
        seen.append(f(X))
    return seen


@scenario
def a_write_through_a_reshape_of_an_argument(jit):
    @jit
    def f(a):
        a.ravel()[1] += 1

    f(a := np.zeros((2, 3)))
    return a


@pytest.mark.parametrize("function", SCENARIOS)
def test_it_observes_what_python_does(function, same_story):
    same_story(function)


TRANSFORMS = {
    "grad": lambda f: lt.grad(f)(X),
    "jvp": lambda f: lt.jvp(f, (X,), (X,))[1],
    "vjp": lambda f: lt.vjp(f, X)[1](1.0)[0],
    "vmap": lambda f: lt.vmap(f)(X[None]),
    "scan": lambda f: lt.scan(lambda c, x: (c, f(x)), 0.0, X[None])[1],
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_every_transform_sees_and_changes_state(transform):
    class Model:
        scale, calls = 1.0, 0

        def __call__(self, x):
            self.calls += 1
            return (x * self.scale).sum()

    before = transform(model := Model())
    model.scale = 3.0
    assert_allclose(transform(model), 3 * before)
    assert model.calls == 2 and type(model.calls) is int


def test_what_changes_becomes_an_input_unless_it_shapes_something():
    box = types.SimpleNamespace(rate=0.0, w=X, shift=0, size=1)
    f = lt.jit(lambda x: x * box.rate * box.w + box.shift)
    g = lt.jit(lambda x: x[: box.size].reshape(box.size, 1))
    for k in range(1, 5):
        box.rate, box.w, box.shift, box.size = k / 2, X * k, k, k
        assert_array_equal(f(X), X * box.rate * box.w + k)
        assert g(X).shape == (k, 1)
    assert (f.trace_count, g.trace_count) == (3, 4)


def test_a_large_array_is_read_in_place_unless_python_needs_it():
    large = np.ones((100, 100), order="F")
    f, g = lt.jit(lambda x: x * large[0, 1]), lt.jit(lambda x: x * {1: 5, 2: 6}[int(large[0, 1])])
    for value in (1, 2):
        large[0, 1] = value
        assert_array_equal(f(X), X * value)
        assert_array_equal(g(X), X * (4 + value))
    assert f.trace_count == 1


def test_the_warning_names_the_value_that_keeps_changing():
    box = types.SimpleNamespace(name="")
    f = lt.jit(lambda x: x * len(box.name))
    with pytest.warns(UserWarning, match=r"because box\.name changed"):
        for count in range(12):
            box.name = "x" * count
            assert_array_equal(f(X), X * count)


def test_a_program_is_a_snapshot(tmp_path):
    box = types.SimpleNamespace(w=np.ones(5000), calls=0)
    program = lt.jit(lambda x: x * box.w[0]).program(X)
    box.w[0] = 2
    program.save(tmp_path / "f.lt")
    for snapshot in (program, lt.load(tmp_path / "f.lt")):
        assert_array_equal(snapshot(X), X)

    def counts(x):
        box.calls += 1
        return x

    program = lt.jit(counts).program(X)
    for use in (
        lambda: program(X),
        lambda: program.save(tmp_path / "g.lt"),
        lambda: program.export_c(tmp_path),
    ):
        with pytest.raises(lt.LazyTensorError, match=r"test_state.py:\d+: this changes box\.calls"):
            use()
    assert box.calls == 0


def test_host_calls_are_made_at_each_call(tmp_path, monkeypatch, caplog):
    path, logger = tmp_path / "log.txt", logging.getLogger("capture")

    @lt.jit
    def f(x):
        with open(path, "a") as file:
            for v in x[:2]:
                file.write(f"{v:.0f} ")
        logger.warning("total %.0f", x.sum())
        return time.perf_counter(), zlib.crc32(x), x * 2 if os.environ.get("DOUBLE") == "yes" else x

    first = f(X)
    monkeypatch.setenv("DOUBLE", "yes")
    second = f(X + 1)
    assert first[0] < second[0] and (first[1], second[1]) == (zlib.crc32(X), zlib.crc32(X + 1))
    assert_array_equal(second[2], 2 * (X + 1))
    assert (path.read_text(), caplog.messages, f.trace_count) == ("1 2 2 3 ", ["total 10", "total 14"], 1)


def test_a_small_outer_array_is_read_and_then_written_through_an_outer_view():
    whole = np.ones((3, 2))
    row = whole[1]

    @lt.jit
    def f(x):
        total = whole.sum()
        row[:] += x
        return total

    assert [f(np.ones(2)) for _ in range(2)] == [6, 8]
    assert whole.tolist() == [[1, 1], [3, 3], [1, 1]]
