"""Fit the four rates of a predator-prey model to noisy counts, with SciPy's optimiser and our gradients."""

import argparse
from pathlib import Path

import numpy as np

import lazytensor as lt

NAMES = "prey growth", "predation", "predator death", "predator growth"
TRUE_RATES, GUESS = np.array([1.1, 0.4, 0.8, 0.2]), np.array([1.0, 0.5, 1.0, 0.3])
START = np.array([8.0, 2.0])
TIMES = np.linspace(0, 15, 61)
SUBSTEPS = 10  # between two observations


def velocity(counts, rates):
    prey, predators = counts
    return np.stack([prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])])


@lt.jit
def simulate(rates):
    """The counts at each time but the first, by the classical Runge-Kutta method."""
    dt = TIMES[1] / SUBSTEPS

    def step(_, counts):
        k1 = velocity(counts, rates)
        k2 = velocity(counts + dt / 2 * k1, rates)
        k3 = velocity(counts + dt / 2 * k2, rates)
        k4 = velocity(counts + dt * k3, rates)
        return counts + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def observe(counts, _):
        counts = lt.fori_loop(0, SUBSTEPS, step, counts)
        return counts, counts

    return lt.scan(observe, START, length=len(TIMES) - 1)[1]


@lt.value_and_grad
def misfit(log_rates, observed):
    """Fitting logarithms keeps the rates positive, and suits errors that grow with the count."""
    return lt.mean(lt.log(simulate(lt.exp(log_rates)) / observed) ** 2)


def observations(noise):
    from scipy.integrate import solve_ivp

    exact = solve_ivp(
        lambda _, y: velocity(y, TRUE_RATES), TIMES[[0, -1]], START, t_eval=TIMES[1:], rtol=1e-10, atol=1e-10
    )
    return exact.y.T * np.random.default_rng(0).lognormal(0, noise, exact.y.T.shape)


def fit(observed):
    from scipy.optimize import minimize

    result = minimize(misfit, np.log(GUESS), args=(observed,), jac=True, method="BFGS", tol=1e-8)
    return np.exp(result.x), result.nfev


def plot(observed, rates, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for column, (name, color) in enumerate([("prey", "C0"), ("predators", "C1")]):
        axes.plot(TIMES[1:], observed[:, column], ".", color=color, label=f"{name}, observed")
        axes.plot(TIMES[1:], simulate(GUESS)[:, column], ":", color=color, alpha=0.6, label="first guess")
        axes.plot(TIMES[1:], simulate(rates)[:, column], color=color, label="fitted")
    axes.set(xlabel="time", ylabel="count", title="A predator-prey model fitted through its solver")
    figure.legend(loc="outside right center")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noise", type=float, default=0.1, help="relative error of a count (%(default)s)")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the plot (%(default)s)")
    options = parser.parse_args()

    observed = observations(options.noise)
    rates, evaluations = fit(observed)
    for name, fitted, true in zip(NAMES, rates, TRUE_RATES, strict=True):
        print(f"{name:16} fitted {fitted:.4f}   true {true:.4f}")
    plot(observed, rates, path := options.out / "fit_ode.png")
    print(f"\nThe fit took {evaluations} gradients. Plot: {path}")


if __name__ == "__main__":
    main()
