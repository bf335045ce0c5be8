"""Writing is atomic, and a file that is damaged, foreign or invalid says which it is."""

import contextlib
import copy
import errno
import hashlib
import itertools
import json
import os
import pickle
import re
import stat
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazytensor as lt
from lazytensor.serialize import container
from tests.serialize import samples
from tests.serialize.editing import opened, sealed
from tests.serialize.samples import FILES

X = np.arange(4.0)


@pytest.fixture
def program(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    return lt.jit(lambda x: x * X).program(X)


@pytest.fixture
def path(tmp_path, program):
    program.save(tmp_path / "model.lt")
    return tmp_path / "model.lt"


def refused(path, contents, message):
    path.write_bytes(contents)
    with pytest.raises(lt.LazyTensorError, match=message):
        lt.load(path)


def test_it_is_a_plain_zip_with_no_path_in_it_and_the_same_bytes_each_time(path, program):
    contents = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
        assert archive.read("lazytensor") == b"format 2\n"
        assert archive.read("arrays.bin") == X.astype("<f8").tobytes()
    assert contents[-64:].decode() == hashlib.sha256(contents[:-64]).hexdigest()
    assert b"test_files.py" in contents and b"saving" not in contents
    for again in (program, lt.load(path), pickle.loads(pickle.dumps(program))):
        again.save(str(path))
        assert path.read_bytes() == contents


def test_every_truncation_says_so(path):
    contents = path.read_bytes()
    for length in range(len(contents)):
        refused(path, contents[:length], "is truncated")


def test_every_changed_byte_says_so(path):
    contents = path.read_bytes()
    for at, byte in enumerate(contents):
        refused(path, contents[:at] + bytes([byte ^ 0x41]) + contents[at + 1 :], "has been altered")
    for changed in (contents + b"\n", contents.replace(b"\n", b"\r\n"), contents[:200] + contents[210:]):
        refused(path, changed, "has been altered")


def test_a_changed_archive_with_a_right_checksum_is_refused_or_means_the_same(path):
    body, loaded = path.read_bytes()[:-64], 0
    for at, flip in itertools.product([*range(110), *range(len(body) - 220, len(body))], [1, 8, 0xFF]):
        changed = body[:at] + bytes([body[at] ^ flip]) + body[at + 1 :]
        path.write_bytes(changed + hashlib.sha256(changed).hexdigest().encode())
        with contextlib.suppress(lt.LazyTensorError):
            assert_array_equal(lt.load(path)(X), X * X)
            loaded += 1
    assert 0 < loaded < 700


@pytest.mark.parametrize("fields", [["x=print(1)"], ["__class__"], ["if"], [3], ["fi", "\ufb01"]], ids=ascii)
@pytest.mark.parametrize("kind", [{"kind": "named_tuple"}, {"kind": "dataclass", "static": []}], ids=len)
def test_field_names_are_only_names(path, kind, fields):
    document, arrays = opened(path)
    document["results"] = {**kind, "name": "A", "items": [[field, document["results"]] for field in fields]}
    with pytest.raises(lt.LazyTensorError, match="not a plain field name"):
        lt.load(sealed(path, document, arrays))


@pytest.mark.parametrize(("shape", "count"), [([4], 4), ([2**50, 0], 1)])
def test_true_positions_must_fill_its_result(path, shape, count):
    samples.of_cases(calls=["true_positions"])[0].save(path)
    document, arrays = opened(path)
    mask, call = document["nodes"]
    mask["shape"] = document["arrays"][0]["shape"] = shape
    call.update(options={"count": count}, shape=[*shape[:-1], count])
    with pytest.raises(lt.LazyTensorError, match="count must be that of its mask"):
        lt.load(sealed(path, document, arrays if all(shape) else b""))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_loop_with_no_bound_and_a_negative_count_takes_no_step(tmp_path, reverse):
    function = lt.jit(lambda count, x: lt.fori_loop(0, count, lambda i, total: total + x[i], 0.0))
    function.program(np.int64(0), X).save(tmp_path / "model.lt")
    document, arrays = opened(tmp_path / "model.lt")
    loop = next(row for row in document["nodes"] if row["kind"] == "loop")
    loop["operands"][0], loop["reverse"] = 0, reverse
    loaded = lt.load(sealed(tmp_path / "model.lt", document, arrays))
    assert [loaded(count, X) for count in (-(2**63), -5, 4)] == [0, 0, 6]
    with pytest.raises(IndexError):
        loaded(5, X)


def test_foreign_files(path):
    np.savez(path.with_suffix(".npz"), x=X)
    for contents in (b"hello", b"{}" * 99, pickle.dumps(X), path.with_suffix(".npz").read_bytes()):
        refused(path, contents, "is not a lazytensor file")
    with pytest.raises(FileNotFoundError):
        lt.load(path.with_name("missing.lt"))


def test_a_newer_format(path, program, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT", 12)
        program.save(path)
    refused(path, path.read_bytes(), "newer lazytensor: it has format 12.*Upgrade lazytensor$")


def test_compressed_members_are_refused_unread(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = b"lazytensor sha256 " + bytes(64)
        archive.writestr("lazytensor", "format 1\n")
        archive.writestr("program.json", "{}")
        archive.writestr("arrays.bin", bytes(1 << 20), zipfile.ZIP_DEFLATED)
    body = path.read_bytes()[:-64]
    refused(path, body + hashlib.sha256(body).hexdigest().encode(), "arrays.bin is compressed")


@pytest.mark.parametrize(
    "text", [b"[" * 100_000, b"9" * 9000, b"\xff", b'{"a": 1, "a": 1}', b"NaN", b"[]"], ids=len
)
def test_json_that_is_not_a_document(path, text):
    with pytest.raises(lt.LazyTensorError, match="is not a valid lazytensor program"):
        lt.load(sealed(path, text, b""))


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("slice", {"starts": [4]}, "out of bounds"),
        ("slice", {"steps": [2**62]}, "out of bounds"),
        ("update", {"starts": [3]}, "out of bounds"),
        ("update", {"steps": [0]}, "out of bounds"),
        ("gather", {"axis": 1}, "axis is 1"),
        ("gather", {"operands": [0, 0]}, "must be int64"),
        ("scatter", {"op": "pow"}, "cannot combine"),
        ("scatter", {"distinct": True}, "unknown field"),
        ("permute", {"axes": [0, 0]}, "repeated"),
        ("reshape", {"shape": [2**40, 2**40]}, "more elements than any memory"),
        ("broadcast", {"shape": ["m"]}, "node"),
        ("elementwise", {"op": "system"}, "no such op"),
        ("elementwise", {"dtype": "int8"}, "stands for int8"),
        ("elementwise", {"operands": [0, 10**6]}, "outside"),
        ("call", {"function": "det"}, "node"),
        ("call", {"options": {"kind": "heap"}}, "options must be"),
        ("require", {"error": "SystemExit"}, "no error"),
        ("require", {"message": "\x1b[2J"}, "control characters"),
        ("loop", {"length": 2}, "must have `length` rows"),
        ("loop", {"label": "astype"}, "no label"),
        ("loop", {"stops": True}, "cannot both"),
        ("loop_result", {"operands": [0]}, "must be a loop"),
        ("custom_vjp", {"values": 0}, "rule's inputs"),
        ("size", {"name": "m"}, "no argument has the named size 'm'"),
    ],
)
def test_a_right_checksum_does_not_make_a_node_believed(tmp_path, kind, fields, message):
    document, arrays = opened(FILES / "format1.lt")
    next(row for row in document["nodes"] if row["kind"] == kind).update(fields)
    with pytest.raises(lt.LazyTensorError, match=f"not a valid lazytensor program: .*{message}"):
        lt.load(sealed(tmp_path / "model.lt", document, arrays))


def test_an_array_that_the_file_cannot_back(path):
    document, arrays = opened(path)
    document["arrays"][0]["shape"] = [2**50]
    with pytest.raises(lt.LazyTensorError, match="claims more bytes"):
        lt.load(sealed(path, document, arrays))


@pytest.mark.parametrize(("loops", "message"), [(1, "nested too deeply"), (2, "repeat more nodes")])
def test_graphs_that_the_file_cannot_back(path, loops, message):
    lt.jit(lambda x: lt.fori_loop(0, 2, lambda i, c: -c, x)).program(X).save(path)
    document, arrays = opened(path)
    rows = document["nodes"]
    loop, result = rows[-2:]
    step, carry = loop["body"]["inputs"]
    for _ in range(100):
        body, last = copy.deepcopy(rows[-2]["body"]), carry
        for _ in range(loops):
            rows += [loop | {"operands": [loop["operands"][0], last], "body": body}]
            rows += [result | {"operands": [len(rows) - 1]}]
            last = len(rows) - 1
        rows += [loop | {"body": {"inputs": [step, carry], "outputs": [last]}}]
        rows += [result | {"operands": [len(rows) - 1]}]
    with pytest.raises(lt.LazyTensorError, match=message):
        lt.load(sealed(path, document, arrays))


def test_a_loop_takes_no_more_steps_than_it_has_rows(tmp_path):
    function = lt.jit(lambda count, x: lt.scan(lambda c, row: (c + row, c), 0.0, x))
    function.program(np.int64(0), X).save(tmp_path / "model.lt")
    document, arrays = opened(tmp_path / "model.lt")
    next(row for row in document["nodes"] if row["kind"] == "loop")["operands"][0] = 0
    loaded = lt.load(sealed(tmp_path / "model.lt", document, arrays))
    assert [loaded(count, X)[0] for count in (-5, 3, 10**9)] == [0, 3, 6]


def test_no_text_of_the_file_becomes_c(tmp_path):
    text = 'a*/ EVIL; /* ??/ "\\'
    x = lt.placeholder((text,), lt.float64, name=text + "\nEVIL;")
    lt.compile([x], {text + "\nEVIL;": lt.linalg.norm(x) * lt.arange(3) ** x.argmax()}).save(
        tmp_path / "model.lt"
    )
    document, arrays = opened(tmp_path / "model.lt")
    for row in document["nodes"]:
        row["line"] = [text, 1]
    last = document["nodes"][-1]
    holds = {
        **last,
        "kind": "elementwise",
        "op": "isfinite",
        "dtype": "bool",
        "operands": [len(document["nodes"]) - 1],
    }
    count = len(document["nodes"])
    required = {name: last[name] for name in ("dtype", "shape", "line")}
    required |= {"kind": "require", "operands": [count - 1, count], "error": "ValueError", "message": text}
    document["nodes"] += [holds, required]
    document["results"]["items"][0][1]["node"] = count + 1
    loaded = lt.load(sealed(tmp_path / "model.lt", json.dumps(document).encode(), arrays))
    loaded.export_c(tmp_path, sizes={text: 4})
    exported = [(tmp_path / name).read_text() for name in ("model.c", "model.h")]
    for source in [*[kernel.source for kernel in loaded.kernels], *exported]:
        code = re.sub(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', "", source, flags=re.DOTALL)
        assert not re.search(r"\bEVIL\b", code) and "??/" not in source


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()], ids=repr)
def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch, step, error):
    def fail(*_):
        raise error

    before = path.read_bytes()
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        lt.jit(np.sin).program(X).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_write_that_runs_out_of_room(path):
    script = """
import resource, sys, numpy as np, lazytensor as lt
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
lt.compile([], lt.asarray(np.arange(1e5))).save(sys.argv[1])
"""
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True)
    assert "cannot save, so nothing was changed: File too large" in done.stderr
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_links_and_modes_are_kept(path, program):
    umask = os.umask(0o027)
    try:
        program.save(new := path.with_name("n" * 250))
    finally:
        os.umask(umask)
    (link := path.with_name("link.lt")).symlink_to(path.name)
    path.chmod(0o604)
    lt.jit(np.negative).program(X).save(link)
    assert link.is_symlink()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (new, path)] == [0o640, 0o604]
    assert_array_equal(lt.load(path)(X), -X)


def test_only_a_writable_regular_file_is_replaced(path, program, monkeypatch):
    os.mkfifo(pipe := path.with_name("pipe"))
    for target, error in [
        (pipe, OSError),
        (path.parent, IsADirectoryError),
        (path / "x", NotADirectoryError),
    ]:
        with pytest.raises(error, match=re.escape(str(target))):
            program.save(target)
    with pytest.raises(FileNotFoundError, match=r"missing/model\.lt"):
        program.save(path.parent / "missing" / "model.lt")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything
    with pytest.raises(PermissionError, match="read-only"):
        program.save(path)
    assert pipe.is_fifo()
