"""State that is reached through a library's object: Python's result, or an error."""

import collections
import contextvars
import types
import weakref

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


class OnlySets:
    def __set__(self, instance, value):
        vars(instance)["scale"] = value


class Model:
    scale = OnlySets()

    def __init__(self):
        self.scale, self.k = 2.0, 1.0


def weak_references(jit):
    def step(x):
        reference().k += 1
        return x.sum() * proxy.k * proxy.scale

    model = Model()
    reference, proxy, compiled = weakref.ref(model), weakref.proxy(model), jit(step)
    return [compiled(X) for _ in range(3)], model.k


def a_row_of_records(jit):
    table, seen = np.zeros(3, [("v", float)]), []
    row = table[1]
    compiled = jit(lambda x: x + row["v"])
    for _ in range(3):
        table["v"] += 2
        seen.append(compiled(X))
    return seen


def counters(jit):
    def step(x):
        mine = counts
        mine += collections.Counter("aab")
        mine -= {"c": 1}
        mine |= collections.Counter(a=3)
        return x

    counts, compiled = collections.Counter("cc"), jit(step)
    return [(compiled(X), dict(counts)) for _ in range(3)]


@pytest.mark.parametrize("scenario", [weak_references, a_row_of_records, counters])
def test_as_in_python(scenario, same_story):
    same_story(scenario)


@pytest.mark.parametrize(
    ("value", "write"),
    [
        (np.zeros(3), lambda found, x: np.add(found, x, out=found)),
        ({"n": 0}, lambda found, x: found.update(n=1)),
        ({"log": []}, lambda found, x: found["log"].append(x)),
    ],
)
def test_what_a_host_call_shares_is_not_written(value, write):
    (variable := contextvars.ContextVar("state")).set(value)
    with pytest.raises(lt.LazyTensorError, match=r"only a copy of what ContextVar\.get gives"):
        lt.jit(lambda x: write(variable.get(), x))(X)


def test_what_a_host_call_has_made_may_be_written(tmp_path, agrees):
    def step(x):
        table = np.load(tmp_path / "table.npy")
        a, b = np.loadtxt(tmp_path / "table.txt", unpack=True)
        table += x[0]
        a *= 2
        return table + a + b

    np.save(tmp_path / "table.npy", np.eye(2))
    np.savetxt(tmp_path / "table.txt", np.eye(2))
    agrees(step, (X,), (X + 1,))


def test_an_object_is_not_reached_both_directly_and_by_a_host_call():
    def step(x):
        variable.get().k += 1
        return x * model.k

    (variable := contextvars.ContextVar("model")).set(model := Model())
    with pytest.raises(lt.LazyTensorError, match="gives model"):
        lt.jit(step)(X)


def test_a_library_does_not_read_behind_a_write():
    def by_proxy(x):
        settings["k"] += 1
        return x * proxy["k"]

    def by_mask(x):
        data[0] = x[0]
        return x * masked.sum()

    proxy = types.MappingProxyType(settings := {"k": 1.0})
    masked = np.ma.array(data := np.zeros(3), mask=[0, 1, 0])
    for step in (by_proxy, by_mask):
        with pytest.raises(lt.LazyTensorError, match="cannot see the earlier write"):
            lt.jit(step)(X)


def test_an_operator_in_place_is_not_made_on_a_copy():
    def step():
        mine = matrix
        mine *= 2

    matrix = pytest.importorskip("scipy.sparse").csr_array(np.eye(3))
    with pytest.raises(lt.LazyTensorError, match="cannot change this csr_array in place"):
        lt.jit(step)()


def test_a_host_call_writes_to_an_array_given_by_keyword(same_story):
    def scenario(jit):
        def step(x):
            ndimage.median_filter(x, 2, output=(local := np.zeros(3)))
            ndimage.uniform_filter1d(local, 2, output=kept)
            return local + kept

        kept, compiled = np.zeros(3), jit(step)
        return [(compiled(X * k), kept.copy()) for k in range(3)]

    ndimage = pytest.importorskip("scipy.ndimage")
    same_story(scenario)


def test_an_attribute_of_a_host_calls_result_is_written_only_where_that_cannot_show(agrees):
    def once(x):
        found = optimize.minimize(lambda z, a: ((z - a) ** 2).sum(), np.zeros(3), args=(x,))
        z = found.x
        z += 1
        return z + found.fun

    def twice(x):
        found = optimize.minimize(lambda z, a: ((z - a) ** 2).sum(), np.zeros(3), args=(x,))
        found.x[0] = 1
        return found.x

    optimize = pytest.importorskip("scipy.optimize")
    agrees(once, (X,), (X + 1,))
    with pytest.raises(lt.LazyTensorError, match=r"earlier write to \.x"):
        lt.jit(twice)(X)
