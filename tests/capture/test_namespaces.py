"""An attribute and the item of `vars` are one place."""

import dataclasses
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

X = np.array([1.0, -2.0, 3.0])


def of_an_outer_object(jit):
    state, kept = SimpleNamespace(a=1.0), []

    @jit
    def step(x):
        names = vars(state)
        state.a += 1
        state.b = x
        names.update(c=names["a"] * 2)
        kept.append(names)
        return list(names), state.c

    return [(step(X), vars(state).pop("b"), kept[-1] is vars(state)) for _ in range(3)]


def of_a_local_object(jit):
    def total(x):
        state = SimpleNamespace(a=0.0)
        for i in range(20):
            state.a += 1
            if x[i % 3] > 0:
                vars(state)["a"] *= 1.5
        return state.a

    return jit(total)(X)


def of_an_argument(jit):
    clock, tick = dataclasses.make_dataclass("Clock", ["t"])(0.0), jit(lambda c: vars(c).update(t=c.t + 1))
    return [(tick(clock), clock.t) for _ in range(3)]


def of_a_class_and_a_module(jit):
    class Config:
        a = 1.0

    module, seen = ModuleType("config"), []
    module.z = 1.0
    f = jit(lambda x: x * vars(module)["z"] + sum(v for k, v in Config.__dict__.items() if k[0] != "_"))
    for owner, name in [(Config, "a"), (module, "z"), (Config, "b"), (Config, "a")]:
        seen.append(f(X))
        setattr(owner, name, len(seen) + 5.0)
    return seen


def with_a_new_attribute(jit):
    state = SimpleNamespace(a=1.0)

    def step():
        state.b = 2.0
        return str(state), bool(state == SimpleNamespace(a=1.0)) * "same"

    return jit(step)()


@pytest.mark.parametrize(
    "scenario",
    [of_an_outer_object, of_a_local_object, of_an_argument, of_a_class_and_a_module, with_a_new_attribute],
)
def test_names_and_items_agree(same_story, scenario):
    same_story(scenario)
