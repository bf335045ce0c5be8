"""Sample the posterior of a fitted line with Hamiltonian Monte Carlo, in several chains at once."""

import argparse
from pathlib import Path

import numpy as np

import lazytensor as lt

NOISE, PRIOR = 0.5, 2.0  # standard deviations: of a measurement, and of each coefficient beforehand
STEP_SIZE, LEAPS, WARM_UP = 0.05, 12, 200
X = np.linspace(0, 2, 20)
Y = 1 - 0.7 * X + np.random.default_rng(0).normal(0, NOISE, len(X))


def energy(line):
    """Minus the logarithm of the posterior, up to a constant."""
    errors = line[0] + line[1] * X - Y
    return (lt.sum(errors**2) / NOISE**2 + lt.sum(line**2) / PRIOR**2) / 2


def transition(line, rng):
    """Roll with a random momentum, and keep where that ends as often as the error in energy allows."""
    dt = STEP_SIZE * rng.uniform(0.5, 1.5)  # a fixed time could match a period, and come back to the start

    def leap(_, state):
        position, momentum = state
        momentum = momentum - dt / 2 * lt.grad(energy)(position)
        position = position + dt * momentum
        return position, momentum - dt / 2 * lt.grad(energy)(position)

    def total(position, momentum):
        return energy(position) + lt.sum(momentum**2) / 2

    start = line, rng.standard_normal(line.shape)
    end = lt.fori_loop(0, LEAPS, leap, start)
    accepted = lt.log(rng.random()) < total(*start) - total(*end)
    line = lt.where(accepted, end[0], line)
    return line, (line, accepted)


@lt.jit
def sample(rng, chains, draws):
    """The draws of each chain, and the share of proposals that were accepted."""

    def chain(start):
        _, (lines, accepted) = lt.scan(lambda line, _: transition(line, rng), start, length=WARM_UP + draws)
        return lines[WARM_UP:], accepted[WARM_UP:]

    lines, accepted = lt.vmap(chain)(rng.normal(0, PRIOR, (chains, 2)))
    return lines, accepted.mean()


def exact_posterior():
    """The prior is conjugate, so the posterior is a normal distribution with this mean and covariance."""
    design = np.vander(X, 2, increasing=True)
    covariance = np.linalg.inv(design.T @ design / NOISE**2 + np.eye(2) / PRIOR**2)
    return covariance @ design.T @ Y / NOISE**2, covariance


def plot(lines, mean, covariance, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), layout="constrained")
    data, posterior = figure.subplots(1, 2)
    data.plot(X, (lines[:200, :1] + lines[:200, 1:] * X).T, color="C0", alpha=0.06)
    data.plot(X, Y, "o", color="C1")
    data.set(xlabel="x", ylabel="y", title="The data, and lines from the posterior")
    posterior.plot(*lines.T, ".", markersize=2, alpha=0.2)
    angles = np.linspace(0, 2 * np.pi, 200)
    ellipse = np.linalg.cholesky(covariance) @ [np.cos(angles), np.sin(angles)]
    for deviations in (1, 2, 3):
        posterior.plot(*(mean[:, None] + deviations * ellipse), color="C1")
    posterior.set(xlabel="intercept", ylabel="slope", title="Draws, and the exact 1, 2 and 3 sigma")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chains", type=int, default=8, help="independent chains (%(default)s)")
    parser.add_argument("--draws", type=int, default=1000, help="draws kept from each (%(default)s)")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the plot (%(default)s)")
    options = parser.parse_args()

    chains, acceptance = sample(lt.random.default_rng(0), options.chains, options.draws)
    lines, (mean, covariance) = chains.reshape(-1, 2), exact_posterior()
    for i, name in enumerate(["intercept", "slope"]):
        sampled = f"{lines[:, i].mean():7.4f} +- {lines[:, i].std():.4f}"
        print(f"{name:9} sampled {sampled}   exact {mean[i]:7.4f} +- {covariance[i, i] ** 0.5:.4f}")
    plot(lines, mean, covariance, path := options.out / "hmc.png")
    print(f"\n{acceptance:.0%} of the proposals were accepted. Plot: {path}")


if __name__ == "__main__":
    main()
