"""What SciPy does with a function that it is given, beside calling it."""

import contextlib
import functools

import numpy as np
import pytest
from scipy.integrate import ode, solve_ivp
from scipy.optimize import NonlinearConstraint, fmin, minimize, rosen

import lazytensor as lt


def fall(t, y):
    return [y[1], -1.0]


def height(t, y, level=0.0):
    return y[0] - level


class Ground:
    def __call__(self, t, y):
        return y[0]


@pytest.mark.filterwarnings("ignore:.*retraced")
@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize(
    "make", [lambda: lambda t, y: y[0], lambda: functools.partial(height, level=0.5), Ground]
)
def test_an_event_keeps_its_attributes(make, is_traced, same_story):
    def story(jit):
        @jit
        def flight(x):
            return x * solve_ivp(fall, (0, 10), [x if is_traced else 1.0, 1.0], events=event).t[-1]

        event, seen = make(), []
        for event.terminal in (True, False):
            seen.append(flight(1.0))
        return seen

    same_story(story)


def test_a_method_of_a_local_container_is_refused_as_a_host_calls_callback():
    def fit(start):
        path = []
        minimize(rosen, start, callback=path.append)
        return len(path)

    with pytest.raises(lt.LazyTensorError, match="calls back writes to"):
        lt.jit(fit)(np.array([3.0, 0.0]))


def test_that_of_an_outer_one_works(same_story):
    def story(jit):
        path = []
        fit = jit(lambda start: minimize(rosen, start, callback=path.append).x)
        return fit(np.array([3.0, 0.0])), fit(np.array([2.0, 0.0])), list(path)

    same_story(story)


def test_a_solver_reports_at_each_call(capsys):
    f = lt.jit(lambda x: x * fmin(rosen, [3.0, 1.0]))
    f(1.0), f(2.0), f(3.0)
    assert capsys.readouterr().out.count("terminated successfully") == 3


class Radius:
    def __call__(self, x):
        return x @ x - self.r


def sweeps_a_closure(start):
    found = []
    for r in (1.0, 0.5 + start[0], 0.2):
        disc = NonlinearConstraint(lambda x: x @ x - r, -np.inf, 0)  # noqa: B023
        found.append(minimize(rosen, start, constraints=disc).x[0])
    return found


def sweeps_an_attribute(start):
    found, disc = [], NonlinearConstraint(radius := Radius(), -np.inf, 0)
    for radius.r in (1.0, 0.5, 0.2):
        found.append(minimize(rosen, start, constraints=disc).x[0])
    return found


@pytest.mark.parametrize("sweep", [sweeps_a_closure, sweeps_an_attribute])
def test_a_function_within_an_object_sees_the_variables_of_its_moment(sweep, agrees):
    agrees(sweep, (np.zeros(2),), (np.full(2, 0.1),), (np.zeros(2),))


@pytest.mark.parametrize("change", ["rebinds", "writes", None])
def test_a_solver_that_keeps_a_closure_does_not_miss_a_change(change, agrees):
    def phases(start):
        rate = np.ones(1)
        solver = ode(lambda t, y: -rate * y).set_integrator("dopri5")
        solver.set_initial_value([start], 0.0)
        if change == "rebinds":
            rate = rate * 2
        elif change:
            rate *= 2
        return solver.integrate(1.0)

    with pytest.raises(lt.LazyTensorError, match="change to rate") if change else contextlib.nullcontext():
        agrees(phases, (1.0,), (2.0,))


def test_a_solver_made_inside_sees_writes_to_outer_state(same_story):
    class Plant:
        u = 0.0

        def rhs(self, t, y):
            return -y + self.u

        def run(self, start):
            solver = ode(self.rhs).set_integrator("dopri5")
            solver.set_initial_value([start], 0.0)
            for step in range(3):
                y = solver.integrate(step + 1.0)
                self.u = -y[0]
            return y

    same_story(lambda jit: list(map(jit(Plant().run), (1.0, 2.0))))


def test_a_derivative_that_is_made_inside_can_be_called_back(agrees):
    def sweep(start):
        found = []
        for k in (1.0, 2.0, 3.0):
            objective = lt.value_and_grad(lambda x: ((x - k) ** 2).sum())  # noqa: B023
            found.append(minimize(objective, start, jac=True).x)
        return found

    agrees(sweep, (np.array([5.0]),), (np.array([4.0]),))


def test_a_compiled_callback_makes_its_writes_at_the_first_call(same_story):
    def story(jit):
        @lt.jit
        def objective(x):
            calls[0] += 1
            return ((x - 1) ** 2).sum()

        calls, fit = np.zeros(1), jit(lambda start: minimize(objective, start).x)
        return [(fit(np.array([5.0])), calls[0]) for _ in range(2)]

    same_story(story)


@pytest.mark.parametrize("first", [-3.0, 3.0])
def test_a_callback_prints_in_its_turn(first, capsys):
    def fit(start):
        print("start")
        return minimize(lambda x: x @ x, start, callback=lambda x: print("step")).x if start[0] > 0 else start

    printed = []
    for f in (fit, lt.jit(fit)):
        f(np.array([first])), f(np.array([2.0]))
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
