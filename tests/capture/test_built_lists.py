"""A list that a compiled loop has built stays a list to whatever can tell it from an array."""

import collections
import pprint
import random

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import lazytensor as lt

X = np.array([0.0, 0.5, -1.0, 2.0, 1.5, -0.25, 3.0, 0.75, -2.0, 1.0, 0.25, 0.0])


def shuffled(found, shuffle):
    shuffle(found)
    return found


def show(value):
    pprint.pprint(value)


def size(t, found):
    return t * len(found + found)


USES = {
    "repeat": lambda x, a, k, m: (a * 2, a + a, a == a[:], a == [*a[1:], 1.0], a != []),
    "index": lambda x, a, k, m: (x[k], np.outer(x, x)[k, k], np.outer(x, x)[np.ix_(k, k)]),
    "lexsort": lambda x, a, k, m: np.lexsort(m),
    "multi_dot": lambda x, a, k, m: np.linalg.multi_dot([np.diag(v) for v in m]),
    "select": lambda x, a, k, m: np.select([v > 1 for v in m], m),
    "choose": lambda x, a, k, m: np.choose([0, 2], m),
    "piecewise": lambda x, a, k, m: np.piecewise(x[:2], [v > 1 for v in m], a),
    "block": lambda x, a, k, m: np.block(m),
    "shares_memory": lambda x, a, k, m: np.shares_memory(a, a),
    "print": lambda x, a, k, m: print(a, k, m, [(i, float(v), [v]) for i, v in zip(k, a, strict=True)]),
    "print_mixed": lambda x, a, k, m: print([1, *[None if v > 1 else int(v) for v in a]]),
    "print_rows": lambda x, a, k, m: print([row for row in np.outer(x, x[:2]) if row[1] > 0]),
    "pprint": lambda x, a, k, m: show({"k": k, "a": a}),
    "deque": lambda x, a, k, m: print([collections.deque(a)]),
    "shuffle": lambda x, a, k, m: shuffled(a, np.random.shuffle),
    "shuffle_rows": lambda x, a, k, m: shuffled(m, np.random.shuffle),
    "pythons_shuffle": lambda x, a, k, m: shuffled(k, random.shuffle),
    "choice": lambda x, a, k, m: (random.choice(k), np.random.choice(a)),
    "sample": lambda x, a, k, m: random.sample(k, 2),
    "along_axis": lambda x, a, k, m: np.apply_along_axis(size, 0, x, a),
    "brentq": lambda x, a, k, m: scipy.optimize.brentq(lambda t, a: size(t, a) - 1, 0, 1, args=(a,)),
    "quad": lambda x, a, k, m: scipy.integrate.quad(size, 0, 1, (a,))[0],
}
ANY_LENGTH = ("index", "print", "pprint", "deque")


def same(got, wanted):
    if isinstance(wanted, list | tuple):
        return type(got) is type(wanted) and len(got) == len(wanted) and all(map(same, got, wanted))
    return got is wanted or (np.shape(got) == np.shape(wanted) and np.allclose(got, wanted))


@pytest.mark.parametrize("limit", [None, 1.75], ids=["fixed", "varying"])
@pytest.mark.parametrize("name", USES)
def test_as_in_python(name, limit, capsys, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c" if name.startswith(("print", "shuffle")) else "numpy")
    use = USES[name]

    def f(x):
        values, positions, rows = [], [], []
        for i in range(len(x)):
            if limit is None or x[i] < limit:
                values.append(x[i])
                positions.append(i)
                rows.append(x[1:3] * x[i] + 1)
        return use(x, values, positions, rows)

    def outcome(function):
        np.random.seed(0)
        random.seed(0)
        return function(X), capsys.readouterr().out

    wanted = outcome(f)
    if limit and not name.startswith(ANY_LENGTH):
        with pytest.raises(
            lt.LazyTensorError, match=r"test_built_lists.py:\d+: .*(item by item|fixed while)"
        ):
            outcome(lt.jit(f))
        return
    got = outcome(lt.jit(f))
    assert same(got[0], wanted[0]) and got[1] == wanted[1]


def test_a_bool_is_a_position_in_nested_lists(agrees):
    def transitions(x):
        counts, is_on = [[0, 0], [0, 0]], False
        for value in x:
            was_on, is_on = is_on, bool(value > 0)
            counts[was_on][is_on] += 1
        return counts

    agrees(transitions, (np.sin(np.arange(20.0)),))
