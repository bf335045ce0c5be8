"""Fit a Gaussian process to noisy samples. It is plain NumPy and SciPy, and lazytensor adds the gradient."""

import argparse
from pathlib import Path

import numpy as np
from scipy import linalg, optimize, stats

import lazytensor as lt

NAMES, TRUE_VALUES = ("length", "amplitude", "noise"), np.array([0.8, 1.5, 0.3])


def covariance(a, b, length, amplitude):
    return amplitude**2 * np.exp(-0.5 * ((a[:, None] - b) / length) ** 2)


def factored(values, x):
    length, amplitude, noise = values
    return linalg.cho_factor(covariance(x, x, length, amplitude) + noise**2 * np.eye(len(x)), lower=True)


def surprise(logarithms, x, y):
    """Minus the log posterior, up to a constant. Fitting logarithms keeps the values positive."""
    factor = factored(np.exp(logarithms), x)
    prior = np.sum(stats.norm.logpdf(logarithms, scale=3))
    return 0.5 * y @ linalg.cho_solve(factor, y) + np.sum(np.log(np.diag(factor[0]))) - prior


def samples(count):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 20, count))
    return x, np.tril(factored(TRUE_VALUES, x)[0]) @ rng.normal(size=count)


def fit(x, y):
    result = optimize.minimize(lt.value_and_grad(surprise), np.zeros(3), (x, y), "L-BFGS-B", jac=True)
    return np.exp(result.x)


def plot(x, y, values, path):
    from matplotlib.figure import Figure

    grid = np.linspace(-1, 23, 500)
    cross = covariance(x, grid, *values[:2])
    weights = linalg.cho_solve(factored(values, x), cross)
    mean, spread = y @ weights, np.sqrt(values[1] ** 2 - np.sum(cross * weights, axis=0))

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(grid, mean - 2 * spread, mean + 2 * spread, alpha=0.3, label="two standard deviations")
    axes.plot(grid, mean, label="mean")
    axes.plot(x, y, "k.", markersize=3, label="samples")
    axes.set(xlabel="x", ylabel="y", title="A Gaussian process, fitted by its marginal likelihood")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300, help="how many points to fit (%(default)s)")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the plot (%(default)s)")
    options = parser.parse_args()
    if options.samples < 1:
        parser.error("--samples must be at least 1")

    x, y = samples(options.samples)
    values = fit(x, y)
    for name, fitted, true in zip(NAMES, values, TRUE_VALUES, strict=True):
        print(f"{name:10} fitted {fitted:.3f}   true {true:.3f}")
    plot(x, y, values, path := options.out / "gaussian_process.png")
    print(f"\nPlot: {path}")


if __name__ == "__main__":
    main()
