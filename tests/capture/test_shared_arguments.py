"""A container among the arguments may be one that the function also reaches by another name."""

import heapq
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lazytensor as lt

X = np.array([1.0, 2.0])
SETTINGS = {"w": 1.0}


@dataclass
class Box:
    w: float


@dataclass(slots=True)
class Slotted:
    w: float


def add_to_item(c):
    c["w"] += 1


def add_to_first(c):
    c[0] += 1


def add_to_field(c):
    c.w += 1


def add_key(c):
    c[f"k{len(c)}"] = 2.0


def in_a_loop(c):
    for x in X * c["w"]:
        if x > 0:
            c["w"] = c["w"] + 1


# How to make a container, to write to it and to read it.
KINDS = {
    "dict": (lambda: {"w": 1.0}, add_to_item, lambda c: c["w"]),
    "int": (lambda: {"w": 1}, add_to_item, lambda c: c["w"]),
    "array": (lambda: {"w": X.copy()}, add_to_item, lambda c: c["w"]),
    "ordered": (lambda: OrderedDict(w=1.0), add_to_item, lambda c: c["w"]),
    "default": (lambda: defaultdict(float, w=1.0), add_to_item, lambda c: c["w"]),
    "update": (lambda: {"w": 1.0}, lambda c: c.update(w=c["w"] * 2), lambda c: c["w"]),
    "new key": (dict, add_key, lambda c: c[f"k{len(c) - 1}"]),
    "loop": (lambda: {"w": np.float64(1)}, in_a_loop, lambda c: c["w"]),
    "list": (lambda: [1.0], add_to_first, lambda c: c[0]),
    "append": (list, lambda c: c.append(2.0), len),
    "reverse": (lambda: [1.0, 2.0], lambda c: c.reverse(), lambda c: c[0]),
    "heap": (lambda: [1.0], lambda c: heapq.heappush(c, 0.5), len),
    "dataclass": (lambda: Box(1.0), add_to_field, lambda c: c.w),
    "slots": (lambda: Slotted(1.0), add_to_field, lambda c: c.w),
}


def closure(jit, body, own):
    return jit(lambda given: body(own, given))


def attribute(jit, body, own):
    class Model:
        @jit
        def f(self, given):
            return body(self.params, given)

    model = Model()
    model.params = own
    return model.f


def argument(jit, body, own):
    f = jit(lambda a, b: body(a, b))
    return lambda given: f(own, given)


def nested(jit, body, own):
    f = jit(lambda a, *, b: body(a["in"][0], b[0]["in"]))
    return lambda given: f({"in": (own,)}, b=[{"in": given}])


def one_argument(jit, body, own):
    f = jit(lambda pair: body(*pair))
    return lambda given: f((own, given))


@pytest.mark.parametrize("order", ["ssd", "ddssd"])
@pytest.mark.parametrize("through_argument", [False, True])
@pytest.mark.parametrize("route", [closure, attribute, argument, nested, one_argument])
@pytest.mark.parametrize("kind", KINDS)
def test_a_write_by_one_name_shows_by_the_other(same_story, kind, route, through_argument, order):
    make, write, read = KINDS[kind]

    def body(own, given):
        write(given if through_argument else own)
        return read(own if through_argument else given) * X

    def scenario(jit):
        own, other = make(), make()
        write(own), write(other)
        f = route(jit, body, own)
        return [(f(own if x == "s" else other), read(own) * X, read(other) * X) for x in order]

    same_story(scenario)


@pytest.mark.parametrize("backend", ["numpy", "c"])
def test_a_global_after_warm_calls(same_story, monkeypatch, backend):
    if backend == "c":  # which has the warm path
        monkeypatch.delenv("LAZYTENSOR_BACKEND")

    def scenario(jit):
        SETTINGS["w"] = 1.0

        @jit
        def f(q):
            SETTINGS["w"] += 1
            return q["w"] * X

        return [f(q) for q in [{"w": 7.0}] * 4 + [SETTINGS] * 3 + [{"w": 8.0}]], dict(SETTINGS)

    same_story(scenario)


@pytest.mark.parametrize("through_argument", [False, True])
def test_a_write_that_is_undone(same_story, through_argument):
    def scenario(jit):
        own = {"w": 1.0}

        @jit
        def f(given):
            a, b = (given, own) if through_argument else (own, given)
            old, a["w"] = a["w"], 5.0
            seen = b["w"]
            a["w"] = old
            return seen * X

        return [f(q) for q in ({"w": 1.0}, {"w": 1.0}, own, {"w": 1.0})], own

    same_story(scenario)


def test_a_loop_that_ends_by_the_other_name(same_story):
    def scenario(jit):
        todo = [1.0, 2.0]

        @jit
        def f(given):
            total = X
            while given:
                total = total + todo.pop()
            return total

        return f(todo), todo

    same_story(scenario)


def test_the_dict_of_an_object(same_story):
    def scenario(jit):
        model = SimpleNamespace(w=1.0)

        @jit
        def f(given):
            model.w += 1
            return given["w"] * X

        return [f(q) for q in ({"w": 1.0}, vars(model), vars(model), {"w": 1.0}, vars(model))], model

    same_story(scenario)


def borrowing(own):
    def f(given):
        old, own["w"] = own["w"], 5.0
        seen = given["w"]
        own["w"] = old
        return (seen * X).sum()

    return f


@pytest.mark.parametrize(
    "transform",
    [
        lt.value_and_grad,
        lambda f: lt.jit(lambda given: lt.value_and_grad(f)(given)),
        lambda f: lt.jit(f).program({"w": 1.0}),
    ],
)
def test_what_must_have_a_copy_refuses(transform):
    own = {"w": 1.0}
    f = transform(borrowing(own))
    for _ in range(3):
        assert_allclose(lt.tree.leaves(f({"w": 2.0}))[0], borrowing({"w": 1.0})({"w": 2.0}))
    with pytest.raises(lt.LazyTensorError, match=r"arguments.py:\d+.*changes \w+\['w'\].*argument 'given'"):
        f(own)
    assert own == {"w": 1.0}


def test_a_write_after_a_transform_is_allowed(same_story):
    def scenario(jit):
        own = {"w": X.copy()}

        @jit
        def step(given):
            slopes = lt.grad(lambda p: (p["w"] ** 2).sum())(given)
            own["w"] = own["w"] - 0.1 * slopes["w"]
            return given["w"] * 1

        return [step(own) for _ in range(3)], own

    same_story(scenario)


def test_a_function_with_effects_returns_the_same_arrays(same_story):
    def scenario(jit):
        model, x = SimpleNamespace(out=np.zeros(2), calls=0), X.copy()

        @jit
        def f(x):
            model.calls += 1
            x += 1
            y = x * 2
            return y, y, model.out, x

        a, b, out, same = f(x)
        return a is b, out is model.out, same is x

    same_story(scenario)


def test_a_function_that_writes_nothing_keeps_one_trace():
    own = {"w": 1.0}
    f = lt.jit(lambda given: given["w"] * own["w"] * X)
    for given in ({"w": 2.0}, own):
        assert_allclose(f(given), given["w"] * X)
    assert f.trace_count == 1


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: lt.jit(lambda *args: f(*args))])
@pytest.mark.parametrize(
    ("shared", "change"),
    [
        ([], lambda c: c.append(1.0)),
        ({"w": 1.0}, add_to_item),
        ({"inner": {"w": 1.0}}, lambda c: add_to_item(c["inner"])),
        (Box(1.0), lambda c: setattr(c, "w", c.w + 1)),
    ],
)
def test_vmap_refuses_a_write_to_a_container_that_its_lanes_share(wrap, shared, change):
    def lane(x, c):
        change(c)
        return x

    with pytest.raises(lt.LazyTensorError, match="Close over it"):
        wrap(lt.vmap(lane, in_axes=(0, None)))(X, shared)


def test_a_lane_may_change_a_container_of_its_own():
    def lane(c):
        add_to_item(c)
        return c

    assert_allclose(lt.vmap(lane)({"w": X})["w"], X + 1)
    with pytest.raises(lt.LazyTensorError, match="Return it"):
        lt.vmap(add_to_item)({"w": X})
