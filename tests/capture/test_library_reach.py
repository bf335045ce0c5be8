"""State that a library reaches later or by itself: through its objects, its iterators and its settings."""

import asyncio
import collections
import contextlib
import dataclasses
import heapq
import importlib
import io
import itertools
import logging
import math
import pickle
import sys
import types
import weakref
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Protocol, runtime_checkable

import networkx as nx
import numpy as np
import pytest
import scipy.constants
import scipy.linalg
import scipy.sparse
import scipy.stats

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(autouse=True)
def on_c(on_numpy, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")


def library_class(**methods):
    """One that is known only as a host's."""
    namespace = {"__name__": "sklearn.stand_in", "__builtins__": __builtins__}
    own = {name: types.FunctionType(x.__code__, namespace) for name, x in methods.items()}
    return type("Estimator", (), {"__module__": "sklearn.stand_in", **own})


Estimator = library_class(
    predict=lambda self, x: self.weights @ x,
    fit=lambda self, x: self.weights.__iadd__(x).sum(),
    transform=lambda self, x: self.function(x),
)


def estimator(**attributes):
    vars(found := Estimator()).update(attributes)
    return found


def test_a_host_call_sees_a_write_to_the_array_that_its_object_holds(same_story):
    def scenario(compiled):
        weights = np.ones(3)
        model = estimator(weights=weights)

        @compiled
        def step(x):
            weights[:] -= 0.1 * x
            return model.predict(x)

        return [step(X) for _ in range(3)], weights

    same_story(scenario)


def test_a_host_call_that_changes_an_array_in_use_raises():
    model = estimator(weights=(weights := np.ones(3)))
    with pytest.raises(lt.LazyTensorError, match="has changed weights"):
        lt.jit(lambda x: (weights @ x, model.fit(x)))(X)


def test_an_attribute_that_was_read_before_a_host_call_keeps_its_value(same_story):
    def scenario(compiled):
        model = estimator(weights=np.ones(3))

        @compiled
        def change(x):
            before = model.weights.copy()
            return model.fit(x), model.weights - before

        return [change(X) for _ in range(3)]

    same_story(scenario)


@pytest.mark.parametrize(
    "wrap", [lambda f: estimator(function=f).transform, lambda f: np.frompyfunc(f, 1, 1)]
)
def test_a_callback_within_a_librarys_object_sees_earlier_writes(wrap, same_story):
    def scenario(compiled):
        state = SimpleNamespace(k=1.0)
        apply = wrap(lambda x: x * state.k)

        @compiled
        def step(x):
            state.k += 1
            return x * apply(X).astype(float)

        return [step(X) for _ in range(3)]

    same_story(scenario)


@pytest.mark.filterwarnings("ignore:coroutine")
def test_a_traced_value_cannot_hide_in_a_host_calls_argument():
    async def doubled(x):
        return 2 * x

    with pytest.raises(lt.LazyTensorError, match="within another object"):
        lt.jit(lambda x: asyncio.run(doubled(x)))(X)


def test_a_dropped_result_needs_no_trial_behind_return(same_story):
    def scenario(compiled):
        file = io.StringIO()

        def report(x):
            return file.write("high\n")

        @compiled
        def step(x):
            if x[0] > 1:
                report(x)

        return [(step(X * k), file.getvalue()) for k in (1, 2, 1)]

    same_story(scenario)


def test_a_test_on_a_host_object_is_made_in_a_statement_that_drops_its_value(same_story):
    def scenario(compiled):
        file, seen = io.StringIO("text"), []

        @compiled
        def step(x):
            file.getvalue() and seen.append(x)

        return step(X), seen

    same_story(scenario)


def test_a_logger_shows_its_new_level_at_the_first_call():
    logger = logging.Logger("own", logging.WARNING)
    assert lt.jit(lambda x: (logger.setLevel(logging.DEBUG), x * logger.level)[1])(1.0) == logging.DEBUG


class Scaled(Sequence):
    def __init__(self):
        self.k, self.counts = 1.0, collections.Counter(a=1)

    def __len__(self):
        return 2

    def __getitem__(self, position):
        return [1.0, 2.0][position] * self.k


def test_a_librarys_generator_sees_earlier_writes(same_story):
    def scenario(compiled):
        items = Scaled()

        @compiled
        def step(x):
            items.k += 1
            items.counts["a"] += 1
            return x * next(reversed(items)), len(list(items.counts.elements()))

        return [step(X) for _ in range(2)]

    same_story(scenario)


class Layer:
    def __init__(self, k):
        self.k = k

    def __call__(self, x):
        return self.k * x

    def __lt__(self, other):
        return self.k < other.k

    def __mul__(self, x):
        return self.k * x

    def __repr__(self):
        return "+" * int(self.k)


@pytest.mark.parametrize(
    "read",
    [
        lambda layers: next(itertools.permutations(layers))[0].k,
        lambda layers: next(heapq.merge(layers[:1], layers[1:])).k,
        lambda layers: sorted(layers)[0].k,
        lambda layers: len(repr(layers)),
        lambda layers: (np.array(layers) * 2.0).astype(float),
    ],
)
def test_a_callable_object_is_also_an_item(read, same_story):
    def scenario(compiled):
        layers, seen = [Layer(1.0), Layer(1.5)], []
        f = compiled(lambda x: x * read(layers))
        for _ in range(2):
            seen.append(f(1.0))
            layers[0].k += 1
        return seen

    same_story(scenario)


def under_pairwise(x):
    a = x * 2
    for i, (left, _) in enumerate(itertools.pairwise(a)):
        a[i + 1] += left / 2
    return a


def under_cycle(x):
    a = x * 2
    for i, item in zip(range(2 * len(a)), itertools.cycle(a), strict=False):
        a[i % len(a)] += item / 10
    return a


def under_nditer(x):
    total = 0.0
    for item in np.nditer(x):
        total = total / 2 + item
        x[:] = np.roll(x, 1)
        total += item
    return total


@pytest.mark.parametrize("size", [4, 20])
@pytest.mark.parametrize("function", [under_pairwise, under_cycle, under_nditer])
def test_an_array_is_written_under_its_iterator(function, size, agrees):
    agrees(function, (np.linspace(-1, 2, size),))


def test_nditer_takes_the_order_of_memory_or_refuses():
    first_two = lt.jit(lambda x: np.array(list(np.nditer(x)))[:2])
    x = np.arange(6.0).reshape(2, 3)
    assert first_two(x).tolist() == [0, 1]
    with pytest.raises(lt.LazyTensorError, match='order="C"'):
        first_two(np.asfortranarray(x))


def test_a_write_under_a_librarys_copy_raises():
    def f(x):
        a = list(x)
        for i, (item, _) in enumerate(itertools.zip_longest(a, [])):
            a[(i + 1) % len(a)] += item
        return a

    with pytest.raises(lt.LazyTensorError, match="zip_longest has only a copy"):
        lt.jit(f)(np.ones(20))


def test_a_list_that_a_library_passes_on_is_the_users_own(same_story):
    def scenario(compiled):
        sums = []

        def largest(row, found):
            found.append(row.sum())
            return row.max()

        f = compiled(lambda a: np.apply_along_axis(largest, 1, a, sums))
        return f(np.eye(3)), f(2 * np.eye(3)), sums

    same_story(scenario)


@pytest.mark.parametrize("options", [{}, {"otypes": [float]}, {"cache": True}])
def test_vectorize_makes_numpys_first_call_too(options, same_story):
    def scenario(compiled):
        rng = np.random.default_rng(0)
        return compiled(lambda x: np.vectorize(lambda v: v + rng.random(), **options)(x))(X), rng.random()

    same_story(scenario)


def test_piecewise_refuses_a_function_that_draws():
    rng = np.random.default_rng(0)
    with pytest.raises(lt.LazyTensorError, match="draws or has effects"):
        lt.jit(lambda x: np.piecewise(x, [x > 1], [lambda v: v + rng.random(v.shape), 0]))(X)


def drops_the_result(a, x):
    scipy.linalg.blas.dger(1.0, x, x, a=a, overwrite_a=1)


def uses_the_result(a, x):
    return scipy.linalg.blas.dger(1.0, x, x, a=a, overwrite_a=1).sum()


@pytest.mark.parametrize("f", [drops_the_result, uses_the_result])
def test_overwriting_a_fortran_array_raises(f):
    with pytest.raises(lt.LazyTensorError, match="only a copy to overwrite"):
        lt.jit(f)(np.zeros((3, 3), order="F"), X)


@pytest.mark.parametrize(("module", "name"), [(math, "pi"), (scipy.constants, "g"), (np, "my_own")])
def test_a_librarys_constant_is_replaced(module, name, monkeypatch):
    f = lt.jit(lambda x: x * getattr(module, name, 1.0))
    f(1.0)
    monkeypatch.setattr(module, name, 1.62, raising=False)
    assert f(1.0) == 1.62


def test_a_module_appears_and_is_written_by_two_names(monkeypatch):
    @lt.jit
    def f(x):
        try:
            import late_settings
        except ImportError:
            return x
        late_settings.k += 1
        return x * importlib.import_module("late_settings").k

    assert f(1.0) == 1
    monkeypatch.setitem(sys.modules, "late_settings", module := types.ModuleType("late_settings"))
    module.k = 2.0
    assert (f(1.0), f(1.0), module.k) == (3, 4, 4)


def test_print_options_reach_the_text_of_a_constant():
    f = lt.jit(lambda x: (str(X / 7), np.array2string(X / 7)))
    f(1.0)
    with np.printoptions(precision=2):
        assert f(1.0) == ("[0.14 0.29 0.43]",) * 2


@pytest.mark.parametrize("restores", [False, True])
def test_seterr_lasts_as_long_as_in_python(restores, same_story):
    def scenario(compiled):
        @compiled
        def f(x):
            old = np.seterr(divide="ignore")
            if restores:
                np.seterr(**old)
            if x > 0:
                np.seterr(over="ignore")

        with np.errstate(all="warn"):
            return [(f(x), np.geterr()) for x in (-1.0, 1.0, -1.0)]

    same_story(scenario)


def test_seterr_makes_later_lines_raise():
    def f(x):
        np.seterr(invalid="raise")
        return np.sqrt(-x)

    with np.errstate(), pytest.raises((FloatingPointError, lt.LazyTensorError), match="invalid"):
        lt.jit(f)(X)


@runtime_checkable
class Biased(Protocol):
    bias: float


def test_an_object_comes_to_fit_a_protocol():
    layer = SimpleNamespace()
    f = lt.jit(lambda x: x + layer.bias if isinstance(layer, Biased) else x)
    assert f(1.0) == 1
    layer.bias = 3.0
    assert f(1.0) == 4


def test_a_weak_method_writes_to_its_object():
    class Counter:
        n = 0.0

        def add(self, x):
            self.n += x

    counter = Counter()
    method = weakref.WeakMethod(counter.add)
    f = lt.jit(lambda x: (method()(x), counter.n)[1])
    assert (f(1.0), f(1.0)) == (1, 2)


def test_a_key_is_hashed_as_it_is_now():
    key = (kind := dataclasses.make_dataclass("Key", ["n"], unsafe_hash=True))(0)
    table = {kind(1): 2.0}
    f = lt.jit(lambda x: x * table.get(key, 0.0))
    assert f(1.0) == 0
    key.n = 1
    assert f(1.0) == 2

    def g(x):
        key.n -= 1
        return x * table.get(key, 0.0)

    with pytest.raises(lt.LazyTensorError, match="hash would miss"):
        lt.jit(g)(1.0)


def test_a_sparse_dict_and_a_graph_are_read_at_each_call():
    matrix, graph = scipy.sparse.dok_matrix((2, 2)), nx.path_graph(3)
    f = lt.jit(lambda x: nx.to_numpy_array(graph) @ x + matrix[0, 0])
    assert f(X).tolist() == [2, 4, 2]
    matrix[0, 0] = 10
    graph.add_edge(0, 2)
    assert f(X).tolist() == [15, 14, 13]


def test_a_masked_array_writes_to_the_array_behind_it(agrees):
    def f(x):
        masked = np.ma.array(plain := np.zeros(3), mask=[0, 0, 1])
        masked += 1
        return x * plain

    agrees(f, (X,))


def test_a_table_gains_the_column_whose_absence_was_handled():
    table = pytest.importorskip("pandas").DataFrame({"a": X})

    @lt.jit
    def f(x):
        with contextlib.suppress(KeyError):
            return x * table["w"].to_numpy()
        return x

    assert f(X).tolist() == [1, 2, 3]
    table["w"] = X
    assert f(X).tolist() == [1, 4, 9]


def with_setter(width):
    density = scipy.stats.gaussian_kde(X)
    before = density(width)
    density.set_bandwidth(width)
    return before, density(X)


def with_seed(mean):
    return scipy.stats.multivariate_normal(mean * X, seed=0).rvs(2)


def with_sampler(scale):
    sampler, total = scipy.stats.qmc.Halton(1, scramble=False), 0
    for _ in range(12):
        total += scale * sampler.random(1)[0]
    return total


@pytest.mark.parametrize("function", [with_setter, with_sampler, with_seed])
def test_each_call_has_its_own_object_of_scipys(function, agrees):
    agrees(function, (0.1,), (0.5,), (2.0,))


def test_a_call_in_a_loop_is_made_once_a_step_however_the_loop_is_traced():
    model = estimator(weights=np.zeros(3))

    @lt.jit
    def f(x):
        total = 0
        for _ in range(10):
            model.fit(X)
            total = total * 0.5 + x
        return total

    f(X)
    assert model.weights.tolist() == [10, 20, 30]


def test_a_derivative_through_a_file_or_bytes_raises(tmp_path):
    def through_file(x):
        np.savetxt(tmp_path / "x", x)
        return np.loadtxt(tmp_path / "x").sum()

    through_file(X)
    for function in (through_file, lambda x: pickle.loads(pickle.dumps(x)).sum()):
        with pytest.raises(lt.LazyTensorError, match="custom_vjp"):
            lt.grad(function)(X)


def test_torch_draws_at_each_step():
    torch = pytest.importorskip("torch")

    def noise(scale):
        return np.array([scale * torch.rand(1).item() for _ in range(12)])

    found = []
    for function in (noise, lt.jit(noise)):
        torch.manual_seed(0)
        found.append(function(1.0).tolist())
    assert found[0] == found[1]
