"""Matplotlib draws the same pixels from lazy Tensors as from NumPy arrays."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import lazytensor as lt


def pixels(x):
    y, grid = x * x - x, x[:, None] * x
    figure = Figure((6, 4), dpi=50)
    lines, points, image, counts, bands, levels = figure.subplots(2, 3).flat
    lines.plot(x, y)
    lines.plot(grid[:, :3])
    lines.axhline(y.max())
    points.scatter(x, y, c=y, s=abs(y))
    points.errorbar(x, y, yerr=abs(x))
    image.imshow(grid)
    counts.hist(y, bins=5)
    bands.fill_between(x, y, y + 1)
    bands.bar(x, y)
    levels.contourf(x, x, grid)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


@pytest.mark.slow
def test_the_usual_plots():
    x = np.linspace(-2, 2, 17)
    np.testing.assert_array_equal(pixels(lt.asarray(x)), pixels(x))
