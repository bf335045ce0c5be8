"""Each program is run by Python and compiled once, and the two must agree on several inputs."""

import bisect
import contextlib
import functools
import itertools
import math
import operator
from collections import namedtuple
from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt
from lazytensor.capture import carries

DRAWS = [(np.random.default_rng(seed).normal(size=12),) for seed in range(3)] + [(-np.ones(12),)]
PROGRAMS = []
Point = namedtuple("Point", "x y")


def program(function):
    PROGRAMS.append(function)
    return function


@program
def break_continue_else(x):
    total = 0
    for i, v in enumerate(x):  # noqa: B007
        if v < -0.5:
            continue
        if v > 1:
            break
        total += v
    else:
        i = -1
    return total * 1.0, i


@program
def return_from_a_nest(x):
    for i in range(len(x)):
        for j in range(i):
            if x[i] + x[j] > 1.5:
                return i, j
    return -1, -1


@program
def while_true(x):
    k = 0
    while True:
        if k == len(x) or x[k] > 0.5:
            return k
        k += 1


@program
def while_else(x):
    k = 0
    while k < 10:
        if x[k] > 0.6:
            break
        k += 2
    else:
        k = -k
    return k


@program
def none_until_found(x):
    found = None
    for v in x:
        if v > 0.5 and (found is None or v < found):
            found = v
    return found, -1.0 if found is None else found * 2


@program
def none_for_one_step(x):
    previous, total = None, 0.0
    for v in x:
        if previous is not None:
            total += v * previous
        previous = v
    return total


@program
def zero_becomes_an_array(x):
    always = sometimes = 0
    for v in x:
        always = always + v * x
        if v > 0:
            sometimes = sometimes + x
    return always, sometimes


@program
def a_status_string(x):
    status = "ran out"
    for v in x:
        if v > 0.6:
            status = "found"
            break
    return status, status == "found"


@program
def perhaps_unbound(x):
    for v in x:
        if v > 0:
            last = v
    return last


@program
def short_circuits(x):
    k = int(abs(x[0]) * 100)
    return k < 12 and x[k] > 0, (x[1] > 0 or x[2]) * 1.0, not x[3] > 0, -1 < x[4] < x[5] < 1


@program
def three_buffers_rotate(x):
    old, new, first = x * 0.5, np.zeros(12), x
    for _ in range(11):
        new[1:-1] = x[2:] + x[:-2] - old[1:-1]
        old, x, new = x, new, old
    return x, first


@program
def buffers_swap_in_a_while(x):
    other = np.zeros(12)
    while abs(x).max() > 0.2:
        other[:] = x / 2
        x, other = other, x
    return x


@program
def a_name_may_be_the_argument(x):
    y = x
    if x[0] > 0:
        y = x * 2
    y[1] = 7
    return y


@program
def the_first_step_writes_the_argument(x):
    for _ in range(10):
        x[0] += 1
        x = x * 0.5
    return x


@program
def views_of_a_concrete_array_follow_writes(x):
    table = np.arange(12.0).reshape(3, 4)
    column, flat, size = table.T[1], table.ravel()[::5], int(table[0, 3])
    for i in range(12):
        table[i % 3, i % 4] += x[i]
    column *= 2
    return column, flat, x[:size]


@program
def lists_grow(x):
    always, sometimes, rows = [0.0], [], []
    for i, v in enumerate(x):
        always.append(always[-1] + v)
        rows.append((i, v * x[:2]))
        if v > 0:
            sometimes.append(v)
    return np.array(always), len(sometimes), sum(sometimes, 0.0), sometimes, np.stack([r for _, r in rows])


@program
def lists_grow_in_a_nest_and_a_while(x):
    pairs, halves = [], [x]
    for i in range(12):
        for j in range(i):
            if x[i] > x[j]:
                pairs.append([i, j])
    while abs(halves[-1]).max() > 0.1:
        halves.append(halves[-1] / 2)
    return pairs, sum(h.sum() for h in halves)


@program
def a_stack(x):
    stack = []
    for v in x:
        while stack and stack[-1] < v:
            stack.pop()
        stack.append(v)
    return stack


@program
def a_list_as_a_table(x):
    counts, weights = [0] * 3, [0.5, 1.5, 2.5]
    for v in x:
        counts[int(abs(v) * 2) % 3] += 1
    return counts, weights[counts[0] % 3], [math.sin, math.cos][int(x[0] > 0)](x[1])


@program
def items_of_a_built_list_are_written(x):
    rows = [x * k for k in range(10)]
    rows[3][0] = 100
    return rows[3]


@program
def comprehensions(x):
    products = [a * b for a, b in itertools.product(x, x[:2]) if a > b]
    squares = {k: x[k] ** 2 for k in range(10)}
    extremes = min(x), max(range(12), key=lambda k: x[k]), max((v for v in x if v > 0), default=0.0)
    return (
        sum(products, 0.0),
        squares,
        extremes,
        any(v > 1 for v in x),
        all(x < 1),
        next((v for v in x if v > 1), None),
    )


@program
def generators(x):
    def running(values):
        total = 0.0
        for v in values:
            total += v
            yield total

    out = np.zeros((4, 3))
    for (i, j), v in zip(np.ndindex(4, 3), running(x), strict=True):
        out[i, j] = v
    for v in running(x):
        if v > 0.5:
            break
    return (
        out,
        v,
        functools.reduce(operator.mul, map(abs, x)),
        list(itertools.accumulate(x))[-1],
        sorted(x)[2],
    )


@dataclass
class Body:
    position: np.ndarray
    steps: int = 0
    path: list = field(default_factory=list)

    def __post_init__(self):
        self.__mass = 2.0 if self.position[0] > 0 else 1.0

    @property
    def weight(self):
        return self.__mass * 9.8

    def __add__(self, other):
        return Body(self.position + other, self.steps + 1)


class Heavy(Body):
    @property
    def weight(self):
        return super().weight * 2


@program
def local_objects(x):
    body, point, total = Heavy(x.copy()), Point(0.0, 1.0), 0

    def add(v):
        nonlocal total
        total += v

    for v in x:
        body.position *= 0.9
        body.path.append(body.weight * v)
        point = Point(point.y, point.x + v)
        add(v)
    moved = body
    for v in x:
        moved = moved + v
    return moved.position, moved.steps, np.array(body.path), point, total, body


@program
def a_counter_is_a_size_afterwards(x):
    count = 0
    for i in range(12):
        x = x * 1.1
        count += i % 2
    return x[:count].reshape(2, 3)


@program
def raises_after_a_write(x):
    for i in range(12):
        x[i] += 1
        assert x[i] < 1.5, f"too large at {i}"
    return x


@program
def handlers(x):
    def checked(v):
        if v < 0:
            raise ValueError(f"negative: {v}")
        return v

    total, failures, tries = 0.0, 0, 0
    for v in x:
        try:
            total += 1
            total += checked(v) + x[int(v * 20)]
        except ValueError:
            failures += 1
        except IndexError:
            continue
        else:
            total *= 1.5
        finally:
            tries += 1
    with contextlib.suppress(ValueError):
        total += math.sqrt(x[0])
    return total, failures, tries


@contextlib.contextmanager
def doubled(box):
    box[0] *= 2
    try:
        yield box
    finally:
        box[0] += 1


@program
def context_managers_and_patterns(x):
    with doubled([x[0]]) as box, np.errstate(all="ignore"):
        match (int(x[1] > 0), Point(x[2], 1)):
            case (0, _):
                box[0] -= 1
            case (1, Point(a, y=1)) if a > 0:
                box[0] *= a
    return box


@program
def python_numbers(x):
    a, n = float(x[0]), round(x[1] * 10)
    wholes = (
        n // 3,
        n % -4,
        divmod(n, 7),
        abs(n) ** 2,
        math.floor(a),
        (a > 0) + (n > 0),
        pow(n, 5, 11),
        2.0**-n,
    )
    return wholes, math.hypot(a, 2), math.atan2(a, n), complex(a, n) * 1j, math.isclose(a, a), 10 // n


@program
def type_tests(x):
    values = x, x[0], float(x[0]), int(x[0]), bool(x[0] > 0)
    kinds = np.ndarray, float, int, np.floating
    return [
        (type(v).__name__, np.isscalar(v), hasattr(v, "__len__"), *[isinstance(v, k) for k in kinds])
        for v in values
    ]


@program
def a_list_holds_arrays_that_are_written_later(x):
    kept = []
    for i in range(10):
        kept.append(x)
        x[0] = i
        x = x * 2
    return np.array(kept)


@functools.singledispatch
def rank(value):
    return 0


rank.register(np.ndarray, lambda value: 1)


@program
def the_standard_library(x):
    try:
        item = [1, 2, 3][int(x[1] * 9)]
    except IndexError:
        item = -1
    found = bisect.bisect([-1.0, 0.0, 1.0], x[0]), int(x[2] * 99).bit_length(), sum(x.reshape(3, 4).flat)
    return item, found, rank(x), rank(x[0]), eval("a if a > 0 else 0.0", {"a": x[3]})


@pytest.mark.parametrize("function", PROGRAMS)
def test_it_does_what_python_does(function, agrees):
    assert agrees(function, *DRAWS).trace_count == 1


@pytest.mark.parametrize(
    "function", [none_for_one_step, the_first_step_writes_the_argument, three_buffers_rotate]
)
def test_gradients_and_lanes(function):
    def loss(x):
        return sum(np.sum(np.sin(part)) for part in lt.tree.leaves(function(x.copy())))

    xs, step = np.array([x for (x,) in DRAWS]), 1e-6 * np.eye(12)
    assert_allclose(lt.vmap(loss)(xs), [loss(x) for x in xs])
    assert_allclose(
        lt.grad(loss)(xs[0]), [(loss(xs[0] + h) - loss(xs[0] - h)) / 2e-6 for h in step], atol=1e-5
    )


def test_a_raise_keeps_its_message_and_the_writes_before_it():
    x = np.array([0.0, 0.2, 0.7, *[0.0] * 9])
    with pytest.raises(AssertionError, match="too large at 2"):
        lt.jit(raises_after_a_write)(x)
    assert x[:4].tolist() == [1, 1.2, 1.7, 0]


def test_a_long_loop_has_the_graph_of_a_short_one():
    def run(x, steps):
        for i in range(steps):
            x = np.sin(x) + i
        return x

    sizes = {len(lt.jit(run).program(np.ones(3), steps).graph.dag) for steps in (20, 10**9)}
    assert len(sizes) == 1


def test_a_nest_is_not_traced_exponentially():
    def nest(x, depth):
        total, part = 0, np.zeros(2)
        for i in range(9):
            inner = nest(x, depth - 1) if depth else x[i]
            part[0] += inner
            total += part.sum()
        return total

    attempts, attempt = [], carries.Carries.attempt
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(carries.Carries, "attempt", lambda *args: attempts.append(1) or attempt(*args))
        lt.jit(nest).program(lt.placeholder(9), 7)
    assert 8 <= len(attempts) < 150


def test_concrete_work_is_left_to_python():
    def f(x):
        table = np.zeros(50_000)
        for i in range(1, len(table)):
            table[i] = (table[i - 1] * 31 + i) % 7
        return x[: int(table[-1]) + sum(k % 2 for k in range(20))]

    program = lt.jit(f).program(np.ones(30))
    assert program(np.ones(30)).shape == f(np.ones(30)).shape and "Python loops" not in program.explain()


def test_lazytensors_generator_draws_in_a_loop_as_it_would_unrolled():
    def walk(x, rng):
        for _ in range(10):
            for _ in range(9):
                x = x * 0.9 + rng.normal()
        return x + rng.normal()

    assert_allclose(lt.jit(walk)(1.0, lt.random.default_rng(0)), walk(1.0, lt.random.default_rng(0)))


def test_the_bodies_of_explicit_loops_write_to_outer_state():
    def fill(x):
        out, seen = np.zeros(12), []

        def body(i, total):
            out[i] = total if x[i] > 0 else -total
            seen.append(total)
            return total + x[i]

        total = lt.fori_loop(0, 12, body, 0.0)
        lt.cond(total > 0, lambda a: a.fill(1), lambda a: None, out[:2])
        return out, np.array(seen)

    for (x,) in DRAWS:
        totals = np.cumsum(x) - x
        out, seen = lt.jit(fill)(x)
        is_filled = (np.arange(12) < 2) & (x.sum() > 0)
        assert_allclose(out, np.where(is_filled, 1, np.where(x > 0, totals, -totals)), atol=1e-12)
        assert_allclose(seen, totals, atol=1e-12)


def test_a_loop_outside_any_trace_makes_its_effects(capsys):
    out, seen = np.zeros(3), []

    def body(total, v):
        out[:] += v
        seen.append(v)
        print(f"{total:.0f}")
        return total + v, None

    assert lt.scan(body, 0.0, np.arange(3.0))[0] == 3
    assert (out.tolist(), seen, capsys.readouterr().out) == ([3, 3, 3], [0, 1, 2], "0\n0\n1\n")


def smoothed(x):
    level, levels = 0.0, []
    for v in x:
        level = 0.5 * level + v if v > 0 else level
        levels.append(level)
    while level > 0.1:
        level /= 2
    return np.array(levels) + level


def test_compiled_loops_are_saved_and_exported(tmp_path):
    [(x,), (other,)] = DRAWS[:2]
    program = lt.jit(smoothed).program(x)
    program.save(tmp_path / "f.lt")
    assert_allclose(lt.load(tmp_path / "f.lt")(other), smoothed(other))
    program.export_c(tmp_path)


def test_under_dask_a_loop_that_reduces_rows_takes_a_pass_a_step():
    def descend(x):
        w = np.zeros(2)
        for _ in range(10):
            w = w + 0.1 * (x - w).mean(0)
        return w

    x = DRAWS[0][0].reshape(6, 2)
    found = lt.dask.jit(descend)(pytest.importorskip("dask.array").from_array(x, chunks=(3, 2)))
    assert_allclose(found.compute(), descend(x))


def test_recursion_on_static_values_may_go_300_deep():
    def power(x, n):
        return x if n == 0 else power(x, n - 1) * 1.01

    assert lt.jit(power)(1.0, 300) == power(1.0, 300)
