"""What a loop or a branch stores in outer state keeps its identity and its type."""

from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

CALLS = [np.array([1.0, 2.0, 0.0]), np.array([1.0, 2.0, 3.0]), np.array([9.0, 2.0, 7.0])]


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def a_row(s, x):
    for i in range(30):
        if i < x[2]:
            s.b = s.p[i]


def a_row_in_a_tuple(s, x):
    best = None
    for i in range(30):
        if i < x[2]:
            best = i, s.p[i]
    s.b = best


def a_second_name(s, x):
    for i in range(30):
        if i == x[2] - 3:
            s.b = s.p[0]
        elif i == x[2] - 7:
            s.b = s.q


def an_appended_row(s, x):
    best = s.q
    for i in range(30):
        if i < x[2]:
            best = s.p[i]
    s.log.append(best)


def a_row_in_fori_loop(s, x):
    def body(i, total):
        if i < x[2]:
            s.b = s.p[i]
        return total + 1

    lt.fori_loop(0, 30, body, 0.0)


def windows(s, x):
    for i in range(10):
        if i < x[2]:
            s.b = s.p[3 * i : 3 * i + 3, 0]
        s.log.append(s.p[i : i + 4 : 2, 1])
    return np.array(s.log[-10:]) @ x[:2]


def a_slice_of_any_length(s, x):
    for i in range(30):
        if i < x[2]:
            s.b = s.p[i : i * int(x[0]), 0]


def views_of_a_new_array(s, x):
    for i in range(10):
        s.p = s.p * 0.9 + x[0]
        if i < 3 * x[2]:
            s.b = s.p[-1 - np.argmax(s.p[:, 0])]
        s.log.append(s.p[4:10].T)


def views_of_views(s, x):
    rest = s.p
    for i in range(10):
        if i < x[2]:
            rest = rest[::-1]
        s.log.append(s.p[i].reshape(1, 2)[:, ::-1])
    s.b = rest[3]


def a_local_row(s, x):
    candidates = s.p * x[0]
    for i in range(30):
        if i < x[2]:
            s.b = candidates[i]


@pytest.mark.parametrize(
    "function",
    [
        a_row,
        a_row_in_a_tuple,
        a_second_name,
        an_appended_row,
        a_row_in_fori_loop,
        windows,
        a_slice_of_any_length,
        views_of_a_new_array,
        views_of_views,
        a_local_row,
    ],
)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.slow
def test_a_stored_view_stays_a_view(function, order, same_story):
    def scenario(jit):
        s = SimpleNamespace(p=np.arange(60.0).reshape(30, 2).copy(order), q=np.ones(2), b=np.zeros(2), log=[])
        compiled, kept = jit(function), []
        for x in CALLS:
            kept += [compiled(s, x), s.b]
            s.p += 10
            s.q += 1
        return kept, s.log

    same_story(scenario)


def best_so_far(s, x):
    s.x *= 0.5
    s.x = s.x + x
    if x[2] < 5:
        s.best = s.x


def a_chain(s, x):
    for i in range(12):
        for j in range(9):
            s.log.append(s.x)
            if (i + j) % 4 < x[2]:
                s.x = s.x + x
            if i * j < 20 * x[2]:
                s.best = s.x
    return np.array(s.log[-108:]).sum()


def shared_objects(s, x):
    for i in range(12):
        if i % 4 <= x[2]:
            s.last = {"x": x * i, "pair": [i, x[0]]}
        s.log += [s.last]
        s.pairs.append(s.last["pair"])


def an_argument(s, x):
    y = x
    for i in range(12):
        s.log.append(y)
        if i < x[2]:
            y = y + 1
    s.x = y


@pytest.mark.parametrize("function", [best_so_far, a_chain, shared_objects, an_argument])
def test_names_for_one_object_stay_so(function, same_story):
    def scenario(jit):
        s = SimpleNamespace(x=np.zeros(3), best=np.ones(3), log=[], pairs=[])
        s.last = {"x": np.zeros(3), "pair": [0, 0.0]}
        compiled, results, kept = jit(function), [], [s.x]
        for x in [x.copy() for x in CALLS]:
            results.append(compiled(s, x))
            kept += [x, s.x, s.best, s.last, s.last["pair"]]
        ids = list(map(id, kept := [*kept, *s.log, *s.pairs]))
        return results, kept, list(map(ids.index, ids))

    same_story(scenario)


def in_a_branch(s, x):
    if x[0] > 5:
        s.c, s.rate = 0.5, x[1]


def on_both_sides(s, x):
    s.c = 0.5 if x[0] > 5 else 1
    s.log.append({"c": s.c})


def in_a_loop(s, x):
    for i in range(30):
        if i < x[2]:
            s.c += x[0]
            s.rate *= x[1]
        s.log.append(0 if i < x[2] else 0.5)


@pytest.mark.parametrize("function", [in_a_branch, on_both_sides, in_a_loop])
def test_a_stored_number_has_the_type_of_the_path_taken(function):
    def story(function):
        s = SimpleNamespace(c=0, rate=0.1, log=[])
        return [(function(s, x), repr(s)) for x in CALLS]

    assert story(lt.jit(function)) == story(function)


BODIES = {
    "fori_loop": lambda f, x: lt.fori_loop(0, 3, lambda i, y: f(y), x),
    "scan": lambda f, x: lt.scan(lambda y, _: (f(y), None), x, length=3),
    "cond": lambda f, x: lt.cond(x[0] > 0, f, f, x),
    "vmap": lambda f, x: lt.vmap(f)(np.stack([x, x])),
}


@pytest.mark.parametrize("jit", [lt.jit, lambda function: function])
@pytest.mark.parametrize("kind", BODIES)
def test_a_mistake_in_a_body_says_what_it_lost(kind, jit):
    def wrong(y):
        return y + np.ones(5)

    def counted(y):
        s.calls += 1
        return wrong(y)

    s = SimpleNamespace(calls=0)
    with pytest.raises(lt.LazyTensorError, match=r"(?s)ValueError.*lost an earlier write to s\.calls"):
        jit(lambda x: BODIES[kind](counted, x))(CALLS[0])
    with pytest.raises(ValueError, match="broadcast"):
        jit(lambda x: BODIES[kind](wrong, x))(CALLS[0])


OTHER_VIEWS = {
    "real": lambda a: a.real,
    "imag": lambda a: a.imag[1:],
    "diagonal": lambda a: np.diagonal(a, 1),
    "einsum": lambda a: np.einsum("ii->i", a),
    "broadcast": lambda a: np.broadcast_to(a[0], (2, 3)),
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a, 2, axis=1),
    "floats": lambda a: a.view(np.float64),
}


@pytest.mark.parametrize("whose", ["outer", "argument", "new"])
@pytest.mark.parametrize("name", OTHER_VIEWS)
def test_a_stored_view_that_is_no_slice_stays_a_view(name, whose, same_story):
    def scenario(jit):
        s, x = SimpleNamespace(a=np.arange(9.0).reshape(3, 3) * (1 + 2j)), np.ones((3, 3), complex)

        def step(x):
            if whose == "outer":
                s.a += x
            else:
                s.a = x if whose == "argument" else 2 * x
            s.view = OTHER_VIEWS[name](s.a)

        jit(step)(x)
        s.a *= 3 + 1j
        return s.view, np.shares_memory(s.view, s.a)

    same_story(scenario)


def test_a_stored_row_is_first_met_in_a_loop(same_story):
    def story(jit):
        s = SimpleNamespace(rows=np.zeros((12, 2)), last=None)

        @jit
        def fill(a):
            for at in range(1, 12):
                s.last = s.rows[at]
                s.last[:] = s.rows[at - 1] + a

        for a in (1.0, 2.0):
            fill(a)
            s.last *= 2
        return s

    same_story(story)
