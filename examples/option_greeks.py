"""Price a European call by Monte Carlo, and get its Greeks by differentiating the simulation."""

import argparse
from pathlib import Path

import numpy as np

import lazytensor as lt

STRIKE, STEPS = 100.0, 12
MARKET = {"spot": 100.0, "volatility": 0.2, "rate": 0.05, "years": 1.0}


@lt.value_and_grad
def price(market, rng, paths):
    """The mean discounted payoff, over paths of a geometric Brownian motion."""
    dt = market["years"] / STEPS
    drift, spread = (market["rate"] - market["volatility"] ** 2 / 2) * dt, market["volatility"] * lt.sqrt(dt)

    def step(_, growth):
        return growth + drift + spread * rng.standard_normal(paths)

    final = market["spot"] * lt.exp(lt.fori_loop(0, STEPS, step, lt.zeros(paths)))
    return lt.exp(-market["rate"] * market["years"]) * lt.mean(lt.maximum(final - STRIKE, 0))


def monte_carlo(market, paths):
    def simulated(spot):
        return price(market | {"spot": spot}, lt.random.default_rng(0), paths)

    value, slopes = simulated(market["spot"])
    # A path's payoff is two straight lines, so its second derivative misses the kink, where all the
    # curvature is. Gamma is instead a difference of two deltas over the same paths.
    bump = market["spot"] / 50
    above, below = (simulated(market["spot"] + change)[1]["spot"] for change in (bump, -bump))
    return {
        "price": value,
        "delta": slopes["spot"],
        "gamma": (above - below) / (2 * bump),
        "vega": slopes["volatility"],
        "rho": slopes["rate"],
        "theta": -slopes["years"],
    }


def black_scholes(spot, volatility, rate, years):
    from scipy.stats import norm

    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / STRIKE) + rate * years) / spread + spread / 2
    cost = STRIKE * np.exp(-rate * years) * norm.cdf(d1 - spread)
    return {
        "price": spot * norm.cdf(d1) - cost,
        "delta": norm.cdf(d1),
        "gamma": norm.pdf(d1) / (spot * spread),
        "vega": spot * norm.pdf(d1) * np.sqrt(years),
        "rho": years * cost,
        "theta": -spot * norm.pdf(d1) * spread / (2 * years) - rate * cost,
    }


def plot(paths, path):
    from matplotlib.figure import Figure

    spots, fine = np.linspace(60, 140, 9), np.linspace(60, 140, 200)
    estimates = [monte_carlo(MARKET | {"spot": spot}, paths) for spot in spots.tolist()]
    exact = black_scholes(**MARKET | {"spot": fine})
    figure = Figure(figsize=(9, 5), layout="constrained")
    for axes, name in zip(figure.subplots(2, 3, sharex=True).flat, exact, strict=True):
        axes.plot(fine, exact[name], label="Black-Scholes")
        axes.plot(spots, [estimate[name] for estimate in estimates], "o", label="Monte Carlo")
        axes.set_title(name)
    figure.axes[0].legend()
    figure.supxlabel(f"spot price, for a strike of {STRIKE:g}")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", type=int, default=100_000, help="simulated paths (%(default)s)")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the plot (%(default)s)")
    options = parser.parse_args()

    exact = black_scholes(**MARKET)
    for name, estimate in monte_carlo(MARKET, options.paths).items():
        print(f"{name:6} Monte Carlo {estimate:8.4f}   Black-Scholes {exact[name]:8.4f}")
    plot(options.paths, path := options.out / "option_greeks.png")
    print(f"\nPlot: {path}")


if __name__ == "__main__":
    main()
