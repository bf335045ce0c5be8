"""Tables and texts that a function makes of its own values have each run's numbers, and no stand-ins."""

import collections
import io
import os
import types

import numpy as np
import pandas as pd
import pytest

import lazytensor as lt

X = np.cos(np.arange(12.0))
Row = collections.namedtuple("Row", "step value")


def history(x):
    rows, total = [], 0.0
    for step in range(30):
        total += x[step % 12]
        rows.append({"step": step, "total": total})
    return pd.DataFrame(rows)


def with_new_columns(x):
    table = pd.DataFrame({"x": x})
    table["y"] = 2 * x
    table["x"] *= table.y
    return table


def under_two_names(x):
    series = same = pd.Series(x)
    series += 1
    return same


@pytest.mark.parametrize(
    "make",
    [
        history,
        with_new_columns,
        under_two_names,
        lambda x: pd.DataFrame({"positive": [value for value in x if value > 0]}),
        lambda x: pd.DataFrame([Row(1, x[1]), Row(2, x[2])]),
        lambda x: pd.Series(x).rolling(2).mean().fillna(0) * x,
    ],
)
def test_a_table(same_story, make):
    def scenario(jit):
        f = jit(make)
        return [table.to_numpy() for table in (f(X), f(X + 0.5))]

    same_story(scenario)


def test_a_list_whose_length_depends_on_data_is_shown(agrees):
    def shown(x):
        peaks = [float(value) for value in x if value > 0]
        return f"peaks: {peaks}", str({"peaks": peaks})

    agrees(shown, (X,), (X + 0.5,))


def test_an_exception_shows_a_list_that_a_loop_has_built(agrees):
    agrees(lambda x: str(ValueError([float(value) for value in x])), (X,), (2 * X,))
    with pytest.raises(lt.LazyTensorError, match="the length of this list"):
        lt.jit(lambda x: str(ValueError([value for value in x if value > 0])))(X)


@pytest.mark.parametrize(
    "hold",
    [lambda text: Row(1, text), ValueError, lambda text: types.SimpleNamespace(a=[text]), collections.deque],
)
@pytest.mark.parametrize("make", [lambda x: [f"{x:.1f}"], lambda x: [os.path.join("out", f"{x:.1f}")]])
def test_an_object_shows_the_texts_that_each_run_makes(agrees, hold, make):
    agrees(lambda x: repr(hold(make(x))), (1.0,), (2.0,))


def test_no_stand_in_is_ever_shown():
    with pytest.raises(lt.LazyTensorError, match="one by one"):
        lt.jit(lambda x: str(ValueError(types.SimpleNamespace(x=x))))(1.0)


def test_a_table_of_a_history_that_the_call_has_extended(same_story):
    def scenario(jit):
        losses = []
        f = jit(lambda x: (losses.append(x.sum()), pd.DataFrame({"loss": losses}))[1])
        return [f(X * k).to_numpy() for k in (1, 2, 3)]

    same_story(scenario)


def test_a_row_of_a_table_is_a_named_tuple():
    f = lt.jit(lambda row: row.rate * row.days)
    assert [f(row) for row in pd.DataFrame({"rate": [0.5, 2.0], "days": [4, 3]}).itertuples()] == [2, 6]


def test_each_line_that_is_read_is_split_afresh(same_story):
    def scenario(jit):
        file = io.StringIO("1,2\n3,4\n5,6\n")
        f = jit(lambda gain: gain * sum(float(word) for word in file.readline().split(",")))
        return [f(2.0) for _ in range(3)]

    same_story(scenario)


@pytest.mark.parametrize("steps", [3, 12])
def test_a_tables_callback_sees_the_settings_of_each_step(same_story, steps):
    def scenario(jit):
        prices, settings = pd.Series(X), {"strike": 0.0}

        def sweep(strikes):
            means = np.zeros(len(strikes))
            for at, strike in enumerate(strikes):
                settings["strike"] = strike
                means[at] = prices.apply(lambda price: max(price - settings["strike"], 0.0)).mean()
            return means

        return jit(sweep)(np.linspace(0, 0.5, steps))

    same_story(scenario)


def test_a_tables_callback_may_use_an_argument(agrees):
    prices = pd.Series(X)
    agrees(lambda scale: prices.apply(lambda price: price * scale).to_numpy(), (2.0,), (3.0,))
