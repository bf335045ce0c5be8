"""The less usual places that Python keeps state in, and objects that outlive the call that makes them."""

import collections
import threading
import types
from types import SimpleNamespace

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, 2.0, 3.0])
Settings = collections.namedtuple("Settings", "rate steps")


class Plain:
    pass


class Space(SimpleNamespace):
    pass


class Failure(Exception):
    pass


@pytest.mark.parametrize("kind", [Plain, Space, Failure])
@pytest.mark.parametrize("is_outer", [False, True])
def test_an_attribute_is_added_on_one_path(kind, is_outer, same_story):
    def scenario(compiled):
        outer = kind()

        @compiled
        def f(x):
            holder = outer if is_outer else kind()
            if x > 0:
                holder.n = getattr(holder, "n", 0) + 1
            return getattr(holder, "n", 0), hasattr(holder, "n")

        return [f(x) for x in (-1.0, 1.0, 1.0, -1.0)]

    same_story(scenario)


def test_two_objects_share_their_attributes(same_story):
    def scenario(compiled):
        first, second = Plain(), Plain()
        first.__dict__ = second.__dict__ = {"n": 0.0}

        @compiled
        def f(x):
            first.n += x
            return second.n

        return [f(1.0) for _ in range(3)]

    same_story(scenario)


def test_defaults_and_cells_are_read_from_outside(same_story):
    def scenario(compiled):
        count = 0.0

        def add(x, totals=[0.0]):  # noqa: B006
            nonlocal count
            count += 1
            totals[0] += x

        f = compiled(lambda x: (add(x), add.__defaults__[0][0], add.__closure__[0].cell_contents))
        return [f(2.0) for _ in range(3)]

    same_story(scenario)


def test_a_stored_tuple_is_the_same_one(same_story):
    def scenario(compiled):
        model = SimpleNamespace(settings=Settings(0.1, 2), last=None, builds=0)

        @compiled
        def f(x):
            if model.settings is not model.last:
                model.last, model.builds = model.settings, model.builds + 1
            return x * model.settings.rate

        seen = []
        for rate in (0.1, 0.1, 0.2, 0.3):
            model.settings = Settings(rate, 2)
            seen.append((f(1.0), f(1.0), model.builds))
        return seen

    same_story(scenario)


def test_a_tuple_among_the_arguments_is_the_callers():
    usual = Settings(0.1, 2)
    f = lambda x, settings: x if settings is usual else -x  # noqa: E731
    assert [lt.jit(f)(1.0, each) for each in (usual, Settings(0.1, 2))] == [1, -1]
    with pytest.raises(lt.LazyTensorError, match="copy of this tuple"):
        lt.grad(f)(1.0, usual)


def test_a_changing_float_becomes_nan_itself():
    state = SimpleNamespace()
    f = lt.jit(lambda x: x * (state.best is np.nan))
    for state.best in (1.0, 2.0, 3.0, np.nan):
        assert f(1.0) == np.isnan(state.best)


@pytest.mark.parametrize("view", [np.ravel, np.ascontiguousarray, lambda x: x.reshape(-1)])
def test_a_stored_reshape_shows_the_argument(view):
    state, x = SimpleNamespace(), np.ones((2, 2))
    lt.jit(lambda x: setattr(state, "kept", view(x)))(x)
    x += 1
    assert state.kept.sum() == 8


def with_attribute(x):
    def function():
        return function.x.sum()

    function.x = x
    return function


@pytest.mark.parametrize("make", [lambda x: x.sum, with_attribute])
def test_a_returned_callable_holds_arrays(make):
    found = lt.jit(lambda x: make(2 * x))(X)()
    assert type(found) is np.float64 and found == 12


def new_class(x):
    class Holder:
        kept = x

    return Holder


@pytest.mark.parametrize(
    "make",
    [
        new_class,
        lambda x: types.MappingProxyType({"x": x}),
        lambda _: lt.random.default_rng(0),
        lambda _: threading.local(),
    ],
)
def test_what_cannot_be_made_again_is_refused(make):
    kept = []
    with pytest.raises(lt.LazyTensorError, match="cannot outlive"):
        lt.jit(lambda x: kept.append(make(x)))(X)
    assert not kept


class Stock:
    def __init__(self, price):
        self.price = price

    def __hash__(self):
        return 0

    def __eq__(self, other):
        return isinstance(other, Stock)


@pytest.mark.parametrize("is_argument", [False, True])
def test_the_keys_of_a_dict_are_read_and_written(is_argument, same_story):
    def scenario(compiled):
        @compiled
        def grow(given, rate):
            for stock in given if is_argument else given.held:
                stock.price *= rate

        stocks = [Stock(1.0), Stock(5.0)]
        for stock in stocks * 2:
            grow({stock: 10.0} if is_argument else SimpleNamespace(held={stock: 10.0}), 2.0)
        return [float(stock.price) for stock in stocks]

    same_story(scenario)


def test_each_defaultdict_has_its_own_factory():
    f = lt.jit(lambda agent: agent.values["new"])
    for start in (0.0, 5.0):
        assert f(SimpleNamespace(values=collections.defaultdict(lambda start=start: start))) == start


def test_a_dict_keeps_its_order_through_loops_and_branches(agrees):
    def f(slice_):
        jobs = collections.OrderedDict(a=5.0, b=3.0, c=8.0)
        for _ in range(13):
            name, left = jobs.popitem(last=False)
            jobs[name] = left - slice_
        if slice_ > 1:
            del jobs["b"]
        return next(iter(jobs.values())), dict(jobs)

    agrees(f, (0.5,), (2.0,))


def test_a_dict_takes_its_order_from_data():
    ranked = lt.jit(lambda x: dict(sorted({"a": x, "b": 2.0, "c": 3.0}.items(), key=lambda pair: pair[1])))
    assert ["".join(ranked(x)) for x in (9.0, 2.5, 0.0)] == ["bca", "bac", "abc"]


def test_a_function_has_its_module(agrees):
    agrees(lambda x: (x, test_a_dict_takes_its_order_from_data.__module__), (1.0,))


def test_a_filtered_argument_gives_the_callers_items():
    records = [{"x": float(k)} for k in range(5)]
    chosen = lt.jit(lambda records, least: [r for r in records if r["x"] > least])(records, 2.0)
    assert list(map(id, chosen)) == list(map(id, records[3:]))


class Scaled(Settings):
    k = 1.0


@pytest.mark.parametrize("make", [lambda: Scaled(0.1, 2), collections.Counter])
def test_an_attribute_that_is_added_to_a_container_is_read(make):
    f = lt.jit(lambda x, holder: x * holder.k)
    for k in (2.0, 3.0, 4.0):
        (holder := make()).k = k
        assert f(1.0, holder) == k


def test_a_class_may_gain_a_hook_after_the_trace(same_story):
    def story(jit):
        class Box:
            pass

        box = Box()
        put = jit(lambda x: setattr(box, "z", x) or bool(box))
        before = put(1.0)
        Box.z = property(lambda self: vars(self)["z"], lambda self, x: vars(self).update(z=min(x, 2.0)))
        Box.__len__ = lambda self: 0
        return before, put(9.0), box.z

    same_story(story)


def test_a_mapping_pattern_takes_the_rest(agrees):
    def rest(x):
        match {"k": x, "a": 1.0}:
            case {"k": k, **others}:
                return k, others

    agrees(rest, (2.0,))
