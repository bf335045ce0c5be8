"""Fit an SEIR epidemic to daily cases. It is plain NumPy and SciPy, and lazytensor adds the gradient."""

import argparse
from pathlib import Path

import numpy as np
from scipy import optimize, stats
from scipy.integrate import solve_ivp

import lazytensor as lt

NAMES = "contacts a day", "days infectious", "first exposed", "contacts kept in lockdown"
TRUE_VALUES, GUESS = np.array([0.6, 5.0, 40.0, 0.25]), np.array([0.5, 4.0, 20.0, 0.5])
PEOPLE, LATENT_DAYS, LOCKDOWN_DAY, DAYS = 1e6, 4.0, 45, np.arange(121.0)


def flows(t, groups, contacts, infectious_days, kept):
    susceptible, exposed, infectious, _ = groups
    contacts = contacts * (kept + (1 - kept) / (1 + np.exp(t - LOCKDOWN_DAY)))
    infections = contacts * susceptible * infectious / PEOPLE
    onsets, recoveries = exposed / LATENT_DAYS, infectious / infectious_days
    return [-infections, infections - onsets, onsets - recoveries, recoveries]


def expected_cases(values):
    contacts, infectious_days, first, kept = values
    start, rates = [PEOPLE - first, first, 0, 0], (contacts, infectious_days, kept)
    groups = solve_ivp(flows, (0, DAYS[-1]), start, t_eval=DAYS, args=rates, rtol=1e-8, atol=1e-8).y
    return np.diff(groups[2] + groups[3])


def surprise(logarithms, cases):
    """Minus the mean log likelihood. Fitting logarithms keeps the values positive."""
    return -np.mean(stats.poisson.logpmf(cases, expected_cases(np.exp(logarithms))))


def observations(seed):
    return np.random.default_rng(seed).poisson(expected_cases(TRUE_VALUES))


def fit(cases):
    result = optimize.minimize(lt.value_and_grad(surprise), np.log(GUESS), (cases,), "BFGS", jac=True)
    return np.exp(result.x)


def plot(cases, values, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(DAYS[1:], cases, "k.", markersize=4, label="reported")
    axes.plot(DAYS[1:], expected_cases(GUESS), ":", label="first guess")
    axes.plot(DAYS[1:], expected_cases(values), label="fitted")
    axes.axvline(LOCKDOWN_DAY, color="grey", linewidth=1, label="lockdown")
    axes.set(xlabel="day", ylabel="new cases", title="An epidemic, fitted through solve_ivp")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the reported cases (%(default)s)")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the plot (%(default)s)")
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("--seed must not be negative")

    cases = observations(options.seed)
    values = fit(cases)
    for name, fitted, true in zip(NAMES, values, TRUE_VALUES, strict=True):
        print(f"{name:26} fitted {fitted:7.3f}   true {true:7.3f}")
    plot(cases, values, path := options.out / "epidemic.png")
    print(f"\nPlot: {path}")


if __name__ == "__main__":
    main()
