"""Files and sizes that are too big to be real."""

import os
import threading
import tracemalloc

import pytest

import lazytensor as lt
from lazytensor.cli import main

HUGE = 20 << 30


@pytest.fixture
def path(tmp_path):
    x = lt.placeholder(("n", 4))
    lt.compile([x], (x @ x.T).sum()).save(tmp_path / "model.lt")
    yield tmp_path / "model.lt"
    (tmp_path / "model.lt").unlink()


@pytest.mark.parametrize("at", [0, 40, 60, 200, -300, -90, -1, None])
def test_a_huge_gap_anywhere(path, at):
    contents = path.read_bytes()
    at = len(contents) if at is None else at
    with open(path, "wb") as file:
        file.write(contents[:at])
        file.truncate(file.seek(HUGE, os.SEEK_CUR))
        file.write(contents[at:])
    tracemalloc.start()
    try:
        with pytest.raises(lt.LazyTensorError, match=r"model\.lt"):
            lt.load(path)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_an_endless_pipe(path):
    reading, writing = os.pipe()

    def feed():
        try:
            os.write(writing, path.read_bytes())
            while True:
                os.write(writing, bytes(1 << 16))
        except BrokenPipeError:
            os.close(writing)

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        with pytest.raises(lt.LazyTensorError, match="damaged"):
            lt.load(f"/dev/fd/{reading}")
    finally:
        os.close(reading)
        thread.join()


def test_a_huge_npy_header(tmp_path, capsys):
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x02\x00\xff\xff\xff\xff")
    assert main(["dot", "numpy:sum", "--input", str(tmp_path / "x.npy")]) == 2
    assert "x.npy': not a .npy file of numbers (its header is too long)" in capsys.readouterr().err


@pytest.mark.parametrize("size", [10**20, 2**62, 2**32])  # the last is too big only for x @ x.T
def test_impossible_sizes(path, size, capsys):
    with pytest.raises(ValueError, match="too big"):
        lt.load(path).export_c(path.parent / "out", sizes={"n": size})
    assert main(["export", str(path), "--size", f"n={size}", "-o", str(path.parent / "out")]) == 2
    assert main(["explain", "numpy:outer", *["--input", f"f32[{size}]"] * 2]) == 2
    assert capsys.readouterr().err.count("too big") == 2
    assert not (path.parent / "out").exists()
    with pytest.raises(ValueError, match="too big"):
        lt.placeholder((size, "n", size))
