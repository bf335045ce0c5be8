import collections
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import lazytensor as lt

Pair = collections.namedtuple("Pair", "label weight")


@pytest.fixture
def images(monkeypatch):
    """Enough for three threads, which do not divide them evenly."""
    monkeypatch.setenv("LAZYTENSOR_NUM_THREADS", "3")
    return list(np.random.default_rng(0).integers(0, 256, (41, 224, 224, 3), dtype=np.uint8))


def test_nested_samples():
    samples = [
        {"x": np.full((2, 3), i, "f2").T, "y": Pair(i, i / 2), "name": f"n{i}", "no": None} for i in range(3)
    ]
    batch = lt.collate(iter(samples))
    np.testing.assert_array_equal(batch["x"], np.stack([s["x"] for s in samples]), strict=True)
    np.testing.assert_array_equal(batch["y"].label, np.arange(3), strict=True)
    np.testing.assert_array_equal(batch["y"].weight, np.arange(3) / 2, strict=True)
    assert (batch["name"], batch["no"]) == (["n0", "n1", "n2"], None)


def test_dtypes_promote_as_in_stack():
    samples = [np.ones(2, np.int8), np.full(2, 0.5, ">f4"), lt.zeros(2, lt.uint8)]
    np.testing.assert_array_equal(
        lt.collate(samples), np.array([[1, 1], [0.5, 0.5], [0, 0]], "f4"), strict=True
    )
    np.testing.assert_array_equal(lt.collate([1, 2.5, True]), [1, 2.5, 1])


def test_large_batches_are_separate_arrays(images):
    first, second = lt.collate(images), lt.collate(images[::-1])
    assert np.array_equal(first, images) and np.array_equal(second, images[::-1])


def test_a_memory_map_is_filled_without_a_second_copy(images, tmp_path):
    mapped = np.memmap(tmp_path / "batch", np.uint8, "w+", shape=(41, 224, 224, 3))
    out = (mapped, np.zeros(41, np.uint8), [])
    lt.collate(images)  # the threads start outside the measurement
    tracemalloc.start()
    try:
        assert lt.collate([(image, i, "name") for i, image in enumerate(images)], out=out) is out
        assert tracemalloc.get_traced_memory()[1] < mapped.nbytes / 10
    finally:
        tracemalloc.stop()
    assert np.array_equal(mapped, images) and out[1].tolist() == list(range(41)) and out[2] == ["name"] * 41


def test_samples_may_be_rows_of_out():
    out = np.arange(6).reshape(3, 2)
    assert lt.collate(out[::-1], out=out).tolist() == [[4, 5], [2, 3], [0, 1]]


def test_a_forked_child_makes_its_own_threads():
    script = """
import os, signal, numpy as np, lazytensor as lt
lt.set_num_threads(2)
rows = [np.full(1 << 17, i) for i in range(8)]
lt.collate(rows)
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(not np.array_equal(lt.collate(rows), rows))
raise SystemExit(os.waitpid(child, 0)[1] != 0)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(lt.__file__).parents[1]).returncode == 0


@pytest.mark.parametrize(
    ("samples", "kind", "message"),
    [
        ([], ValueError, "empty batch"),
        ([{"x": np.ones(2)}] * 2 + [{"x": np.ones(1)}], ValueError, r"\['x'\] of sample 2 .*\(1,\).*\(2,\)"),
        ([{"x": 1}, {"y": 1}], ValueError, "sample 1"),
        ([(1, 2), (1, None)], TypeError, r"\[1\] of sample 1"),
        ([1, "a"], TypeError, "sample 1"),
        (["a", 1], TypeError, "sample 1"),
        ([np.ones(2), np.ma.masked_array([1, 2])], TypeError, "sample 1 is a masked array"),
    ],
)
def test_a_bad_batch_names_the_sample_and_leaf(samples, kind, message):
    with pytest.raises(kind, match=message):
        lt.collate(samples)


@pytest.mark.parametrize(
    ("second", "kind"),
    [
        (np.zeros(3), ValueError),
        (np.zeros(2, int), TypeError),
        (np.broadcast_to(0.0, 2), ValueError),
        (0, TypeError),
    ],
)
def test_nothing_is_written_unless_all_of_out_fits(second, kind):
    first = np.zeros(2)
    with pytest.raises(kind, match=r"out\[1\]"):
        lt.collate([(1.0, 0.5), (2.0, 0.5)], out=(first, second))
    assert not first.any()


@pytest.mark.parametrize(
    ("samples", "error", "message"),
    [
        ({"a": 1}, TypeError, "not one dict"),
        ([[np.array(["a"])], [np.ones(1)]], TypeError, r"leaf \[0\] of sample 1 has dtype float64"),
        ([np.datetime64("2020"), 1.0], TypeError, "sample 1 has dtype float64"),
        ([1, 2**70], OverflowError, "sample 1 is too large"),
    ],
)
def test_what_cannot_be_one_batch_is_named(samples, error, message):
    with pytest.raises(error, match=message):
        lt.collate(samples)
