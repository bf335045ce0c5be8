"""Matplotlib draws the same pixels from lazy Tensors as from NumPy arrays."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import lazytensor as lt


@pytest.mark.parametrize(
    "draw",
    [
        lambda figure, axes, u: axes.plot(u)[0].get_color(),
        lambda figure, axes, u: axes.hist(u),
        lambda figure, axes, u: figure.colorbar(axes.imshow(u.reshape(2, 2))),
    ],
)
def test_a_trial_in_a_branch_leaves_no_mark_on_a_figure(draw):
    def picture(jit):
        figure = Figure((3, 2), dpi=50)
        axes, canvas = figure.subplots(), FigureCanvasAgg(figure)

        def run(u):
            for i in range(1, 31):
                u = u * 0.9
                if i % 10 == 0:
                    _ = draw(figure, axes, u)

        jit(run)(np.arange(1.0, 5))
        canvas.draw()
        return np.array(canvas.buffer_rgba())

    assert np.array_equal(picture(lt.jit), picture(lambda function: function))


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
