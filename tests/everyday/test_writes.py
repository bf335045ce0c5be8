"""Which results are views, as in NumPy, and `out=`."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lazytensor as lt


def test_writes_go_through_views(agree, normal):
    def results(a):
        a = a.copy()
        diagonal, windows = np.diagonal(a), sliding_window_view(a, 2, 1)
        np.einsum("ii->i", a)[1:] += 1
        np.einsum("ij->ji", a)[0, 1] = 2
        np.rot90(a)[0, 0] = 3
        np.atleast_3d(a)[2, 0] = 4
        np.array_split(a, 2)[1][0, 1] = 5
        return a, diagonal, windows

    agree(results, normal(3, 3))


def test_writes_to_new_arrays_leave_the_operand_alone(agree, normal):
    def results(a):
        made = [np.block(a), np.hstack([a]), np.delete(a, [], 0), np.append(a, a[:0], 0), np.kron(a, 1)]
        made += [
            np.cov(a),
            np.median(a[:1], 0),
            np.apply_along_axis(lambda line: line, 0, a),
            np.vander(a[0]),
        ]
        for each in made:
            each[0] = 7
        return a, made

    agree(results, normal(3, 3))


def test_out(agree, normal):
    def results(a):
        out = np.zeros((8, 3), like=a)
        np.einsum("ij->j", a, out=out[0])
        np.choose(a[0] > 0, a[1:], out=out[1])
        np.quantile(a, 0.2, 0, out=out[2])
        for row, fold in enumerate([np.median, np.nanmax, np.nanstd, np.nansum, np.nanmean], 3):
            fold(a, axis=1, out=out[row])
        return out

    agree(results, normal(3, 3))


@pytest.mark.parametrize("view", [np.diagonal, np.diag, lambda a: sliding_window_view(a, (1, 1))])
def test_read_only_views(same_error, normal, view):
    same_error(lambda a: view(a.copy()).__setitem__(0, 1), normal(3, 3))


def test_windows_are_where_numpy_has_them():
    assert lt.lib.stride_tricks.sliding_window_view([1, 2, 3], 2).tolist() == [[1, 2], [2, 3]]
