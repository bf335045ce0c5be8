"""Find the stiffest beam for its weight. It is plain NumPy and SciPy, and lazytensor adds the gradient."""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage, optimize, sparse
from scipy.sparse.linalg import spsolve

import lazytensor as lt

HEIGHT, WIDTH, FILL = 30, 90, 0.4
NODES = np.arange((HEIGHT + 1) * (WIDTH + 1)).reshape(WIDTH + 1, HEIGHT + 1).T
CORNERS = np.stack([NODES[:-1, :-1], NODES[:-1, 1:], NODES[1:, :-1], NODES[1:, 1:]], axis=-1)
UNKNOWNS = (2 * CORNERS[..., None] + [0, 1]).reshape(-1, 8)  # each square's movements, across and down
ROWS, COLUMNS = np.repeat(UNKNOWNS, 8, axis=1).ravel(), np.tile(UNKNOWNS, 8).ravel()

# This is the right half of a beam that rests on its ends, and is loaded in the middle of its top.
FREE = np.setdiff1d(np.arange(2 * NODES.size), [*2 * NODES[:, 0], 2 * NODES[-1, -1] + 1])
LOAD = 1.0 * (FREE == 1)


def square_stiffness(poisson=0.3):
    """That of a unit square in plane stress, by Gauss's rule."""
    elasticity = np.array([[1, poisson, 0], [poisson, 1, 0], [0, 0, (1 - poisson) / 2]]) / (1 - poisson**2)
    total, points = np.zeros((8, 8)), 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
    for x in points:
        for y in points:
            strain = np.zeros((3, 8))
            strain[0, ::2] = strain[2, 1::2] = y - 1, 1 - y, -y, y
            strain[1, 1::2] = strain[2, ::2] = x - 1, -x, 1 - x, x
            total += strain.T @ elasticity @ strain / 4
    return total


SQUARE = square_stiffness()


def density(design):
    return ndimage.gaussian_filter(design, 1.0)


def compliance(design):
    """How far the load moves. The cube makes a half-filled square poor value."""
    entries = np.outer(1e-9 + density(design) ** 3, SQUARE).ravel()
    stiffness = sparse.coo_array((entries, (ROWS, COLUMNS))).tocsc()
    return LOAD @ spsolve(stiffness[FREE][:, FREE], LOAD)


def improved(design, slope):
    """Move material to where it helps most, at the price that keeps the total."""

    def at(log_price):
        wanted = design * np.sqrt(np.maximum(-slope, 0) / np.exp(log_price))
        return np.clip(wanted, np.maximum(design - 0.2, 1e-3), np.minimum(design + 0.2, 1))

    return at(optimize.brentq(lambda log_price: at(log_price).mean() - FILL, -50, 50))


def optimise(steps):
    value_and_slope = lt.value_and_grad(compliance)
    design, history = np.full((HEIGHT, WIDTH), FILL), []
    for _ in range(steps):
        value, slope = value_and_slope(design)
        design = improved(design, slope)
        history.append(float(value))
    return design, history


def plot(design, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2), layout="constrained")
    axes = figure.subplots()
    axes.imshow(density(np.hstack([design[:, ::-1], design])), cmap="Greys", vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[], title=f"The stiffest beam that fills {FILL:.0%} of its box")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=80, help="rounds of moving material (%(default)s)")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the plot (%(default)s)")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")

    design, history = optimise(options.steps)
    plot(design, path := options.out / "topology.png")
    print(f"The compliance fell from {history[0]:.1f} to {history[-1]:.1f}. Plot: {path}")


if __name__ == "__main__":
    main()
