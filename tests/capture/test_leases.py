"""Arrays that a library keeps, and may change in place after the function has read them."""

import logging
import os
import types

import numpy as np
import pytest
from scipy.integrate import RK45, ode, solve_ivp
from scipy.optimize import least_squares
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.neural_network import MLPRegressor

import lazytensor as lt

X = np.array([[1.0, 2.0], [2.0, 1.0], [3.0, 5.0]])
Y = np.array([1.0, 2.0, 3.0])


def fitted():
    return SGDRegressor(random_state=0).partial_fit(X, Y)


def used_after(model, y):
    w = model.coef_
    model.partial_fit(X, y)
    return w * 2


def returned(model, y):
    w = model.coef_
    model.partial_fit(X, y)
    return w


def after_a_used_result(model, y):
    w = model.coef_
    return model.partial_fit(X, y).intercept_ + w


def used_by_later_steps(model, y):
    w, total = model.coef_, 0.0
    for _ in range(20):
        total += w.sum()
        model.partial_fit(X, y)
    return total


def listed(model, y):
    history = []
    for _ in range(20):
        model.partial_fit(X, y)
        history.append(model.coef_)
    return np.array(history)


def carried(model, y):
    last, moved = np.zeros(2), 0.0
    for _ in range(20):
        model.partial_fit(X, y)
        moved += abs(model.coef_ - last).sum()
        last = model.coef_
    return moved


def kept_in_a_branch(model, y):
    best = np.zeros(2)
    for step in range(20):
        model.partial_fit(X, y)
        if step == y[2]:
            best = model.coef_
    return best


@pytest.mark.parametrize(
    "program",
    [used_after, returned, after_a_used_result, used_by_later_steps, listed, carried, kept_in_a_branch],
)
def test_a_copy_that_misses_a_change_is_refused(program):
    compiled = lt.jit(program)
    for model in (first := fitted(), first):
        with pytest.raises(lt.LazyTensorError, match=r"partial_fit changes the array that reading \.coef_"):
            compiled(model, Y)


def copied(model, y):
    history = []
    for _ in range(20):
        model.partial_fit(X, y)
        history.append(model.coef_.copy())
    return np.array(history)


def read_last(model, y):
    for _ in range(20):
        model.partial_fit(X, y)
        w = model.coef_
    return w


def used_between(model, y):
    total = 0.0
    for _ in range(20):
        w = model.coef_
        total += model.predict(X) @ y + w.sum()
        model.partial_fit(X, y)
    return total


@pytest.mark.parametrize("program", [copied, read_last, used_between])
def test_a_copy_that_misses_nothing_is_used(program, same_story):
    def story(jit):
        model, f = fitted(), jit(program)
        return [np.array(f(model, Y + k)) for k in range(3)]

    same_story(story)


def test_an_array_that_the_library_replaces_keeps_its_values(same_story):
    def story(jit):
        @jit
        def f(y):
            old, states = model.coef_, []
            model.fit(X, y)
            for _ in range(12):
                solver.step()
                states.append(solver.y)
            return model.coef_ - old, np.array(states)

        model, solver = LinearRegression().fit(X, Y), RK45(lambda t, y: -y, 0, Y, 1e3, max_step=0.1)
        return [f(Y**k) for k in (2, 3)]

    same_story(story)


def test_a_log_is_read_after_its_last_line(same_story, tmp_path):
    def story(jit):
        @jit
        def f(x):
            print(x, file=file, flush=True)
            size = os.path.getsize(path)
            logger.warning("%s", x)
            return size, os.stat(path).st_size

        logger = logging.Logger("sizes")
        with open(path := tmp_path / "log", "w") as file:
            logger.addHandler(logging.StreamHandler(file))
            return [tuple(map(int, f(x))) for x in (1.5, 2.25)]

    same_story(story)


@pytest.mark.filterwarnings("ignore")
def test_a_copy_from_a_list_of_weights_keeps_those_from_before_a_trial(same_story):
    def scenario(jit):
        model = MLPRegressor(hidden_layer_sizes=(2,), random_state=0).partial_fit(X, Y)

        @jit
        def moved(scale):
            old = model.coefs_[0].copy()
            model.partial_fit(X, Y)
            return scale * (model.coefs_[0] - old)

        return [moved(2.0), moved(3.0)]

    same_story(scenario)


@pytest.mark.parametrize(
    ("solve", "read"),
    [
        (lambda y: solve_ivp(lambda t, y: -y, (0, 1), y, t_eval=[0, 1]), lambda found: found.y),
        (lambda y: solve_ivp(lambda t, y: -y, (0, 1), y, "LSODA", [0, 1]), lambda found: found.y),
        (lambda y: least_squares(lambda p, y: p - y / 2, y, args=(y,)), lambda found: found.x),
        (lambda y: least_squares(lambda p, y: p - y / 2, y, args=(y,)), lambda found: found["x"]),
    ],
)
def test_two_reads_of_a_result_are_one_array(same_story, solve, read):
    def scenario(jit):
        state = types.SimpleNamespace(y=np.ones(2), history=[])

        @jit
        def dose(amount):
            state.y[0] += amount
            found = solve(state.y)
            state.history.append(read(found))
            state.y = read(found).T[-1] if read(found).ndim > 1 else read(found)

        dose(10.0), dose(20.0)
        return [np.round(x, 6) for x in state.history]

    same_story(scenario)


def test_a_loop_sees_an_estimator_gain_its_weights(same_story):
    def scenario(jit):
        def warm_steps(model, y):
            count = 0
            for _ in range(20):
                count += hasattr(model, "coef_")
                model.partial_fit(X, y)
            return count

        return jit(warm_steps)(SGDRegressor(random_state=0), Y)

    same_story(scenario)


def test_a_solution_can_be_written_to(agrees):
    def clipped(y):
        found = solve_ivp(lambda t, y: -y, (0, 1), y, t_eval=[0.5, 1.0])
        found.y[0] = 0
        return found.y

    agrees(clipped, (Y,))


def test_a_chained_method_sees_the_setting_before_it(same_story):
    def scenario(jit):
        settings = {"rate": 1.0}
        solver = ode(lambda t, y: -settings["rate"] * y).set_integrator("dopri5")

        @jit
        def decayed(rate):
            settings["rate"] = rate
            return solver.set_initial_value([1.0], 0.0).integrate(1.0)[0]

        return [decayed(rate) for rate in (0.1, 0.5, 2.0)]

    same_story(scenario)
