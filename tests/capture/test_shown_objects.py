"""Code that is not compiled, such as `repr` or `pickle`, sees an outer object as it is at that line."""

import argparse
import collections
import copy
import dataclasses
import datetime
import enum
import functools
import json
import logging
import pickle
import pprint
import types
import warnings

import numpy as np
import pytest
from scipy.optimize import OptimizeResult, fsolve

import lazytensor as lt

LOG = logging.getLogger(__name__)


class Plain:
    def __init__(self, t):
        self.t = t

    def __repr__(self):
        return f"Plain({self.t})"


@dataclasses.dataclass
class Record:
    t: object


@dataclasses.dataclass
class Model:
    t: float

    def __call__(self, z):
        return np.exp(-self.t * z) - z


USES = {
    "print": print,
    "in a list": lambda s: print([s]),
    "in a dataclass": lambda s: print(Record(s)),
    "a field": lambda s: "{0.t}".format(s),  # noqa: UP030, UP032
    "logged": lambda s: LOG.warning("%s", s),
    "pprint": pprint.pprint,
    "pickled": lambda s: pickle.dumps({"model": s}),
    "copied": lambda s: copy.deepcopy(s).t,
    "json": lambda s: json.dumps(s, default=vars),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "kind", [Plain, Record, Model, types.SimpleNamespace, argparse.Namespace, OptimizeResult]
)
def test_it_shows_writes_inside_and_between_calls(same_story, capsys, caplog, kind, use):
    def scenario(jit):
        state, seen = kind(t=0.0), []

        def writes(dt):
            state.t += dt
            return USES[use](state)

        caplog.clear()
        for function in (jit(writes), jit(lambda dt: USES[use](state))):
            for _ in range(3):
                state.t += 1
                found = function(0.5)
                seen.append(pickle.loads(found)["model"].t if use == "pickled" else found)
                seen.append(caplog.text)
        return seen, capsys.readouterr().out

    same_story(scenario)


def test_a_librarys_object_is_shown_at_each_call(same_story, capsys):
    def scenario(jit):
        parser, layers = argparse.ArgumentParser("a"), collections.ChainMap({"a": 1})
        show = jit(lambda x: print(parser, layers))
        for parser.prog in "bcd":
            show(1.0)
        return capsys.readouterr().out

    same_story(scenario)


def test_a_partial_of_a_model_is_called_back_quietly(capfd):
    model = Model(1.0)
    root = lt.jit(lambda x: x * fsolve(functools.partial(model), [1.0]))
    for model.t in (1.0, 2.0, 3.0):
        assert root(1.0) == pytest.approx(fsolve(model, [1.0]))
    assert not capfd.readouterr().err


def test_a_dataclass_that_a_host_call_calls_back_is_the_real_one(same_story):
    @dataclasses.dataclass
    class Objective:
        seen: list

        def __call__(self, z):
            self.seen.append(z[0])
            return z - 2

    def scenario(jit):
        objective = Objective([])
        solve = jit(lambda x: fsolve(objective, x))
        return solve(np.ones(1)), solve(np.zeros(1)), objective.seen

    same_story(scenario)


def test_a_checkpoint_may_hold_a_generators_state(same_story):
    def scenario(jit):
        rng = np.random.default_rng(0)
        save = jit(lambda x: pickle.dumps({"x": x + rng.normal(), "rng": rng.bit_generator.state}))
        return [pickle.loads(save(x))["rng"] == rng.bit_generator.state for x in (1.0, 2.0)]

    same_story(scenario)


def test_a_vectorized_closure_may_hold_traced_values(agrees):
    agrees(lambda a: np.vectorize(lambda z: z * a)([1.0, 2.0]), (2.0,), (3.0,))


class Status(enum.IntEnum):
    OK = 0


class Trouble(UserWarning):
    def __init__(self, residual):
        super().__init__(f"residual {residual}")
        self.residual = residual

    def __repr__(self):
        return "Trouble(...)"


def test_a_built_in_bases_str_comes_before_the_classs_repr(capsys):
    lt.jit(lambda x: print(Status.OK, f"{Status.OK}", Trouble(2), x))(1.0)
    assert capsys.readouterr().out == "0 0 residual 2 1.0\n"


def test_a_warning_keeps_its_class_and_attributes():
    @lt.jit
    def solve(x):
        if x > 0:
            warnings.warn(Trouble(2 * x), stacklevel=1)

    for x in (1.0, 2.0):
        with pytest.warns(Trouble, match=f"residual {2 * x}") as caught:
            solve(x)
        assert caught[0].message.residual == 2 * x


def test_a_log_record_gets_the_objects_themselves(same_story):
    @dataclasses.dataclass
    class Metrics:
        loss: float

    class Meter:
        total = 0.0

        def __float__(self):
            return float(self.total)

        def __repr__(self):
            return f"Meter({self.total})"

        def __str__(self):
            return "a meter"

    def scenario(jit):
        seen, meter, log, handler = [], Meter(), logging.Logger("metrics"), logging.Handler()
        handler.emit = lambda record: seen.append(getattr(record.msg, "loss", None) or record.getMessage())
        log.addHandler(handler)

        @jit
        def step(x):
            meter.total += x
            log.info("%r %s %.2f", meter, meter, meter)
            log.info(Metrics(x * x))

        step(1.0), step(2.0), step(3.0)
        return seen

    same_story(scenario)


def test_a_bar_of_text_has_a_run_time_length(capsys):
    lt.jit(lambda x: print("#" * int(x) + "|"))(3.5)
    assert capsys.readouterr().out == "###|\n"


def test_a_host_calls_text_bounds_a_slice(same_story):
    prices = pytest.importorskip("pandas").Series(
        [1.0, 2.0, 4.0, 8.0], index=[f"2020-01-0{k}" for k in "1234"]
    )

    def scenario(jit):
        book = {"day": datetime.date(2020, 1, 1)}

        @jit
        def trade(size):
            total = prices.loc[: str(book["day"])].sum()
            book["day"] += datetime.timedelta(days=1)
            return size * total

        return [trade(1.0) for _ in range(4)]

    same_story(scenario)
