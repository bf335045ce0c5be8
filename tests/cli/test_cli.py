"""The command line, as a user types it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.cli import main
from lazytensor.cli.inputs import parse_input

MODEL = """\
import numpy as np
import lazytensor as lt
from cli_neighbour import SCALE

def softmax(logits, axis=-1):
    e = np.exp(logits * SCALE - logits.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)

def product(a, b):
    return a @ b

def branching(x):
    return dict.fromkeys([x.argmax()], x)

jitted = lt.jit(softmax)
x = lt.placeholder(("n", 4), lt.float32, name="größe")
tensor = lt.tanh(x * 1)
program = lt.compile([x], [tensor, *lt.gradients(tensor.sum(), [x])])
lazy = lt.exp(lt.asarray([1.0, 2.0]))
with lt.Graph() as graph:
    total = lt.constant([1.0, 2.0]) + lt.constant([3.0, 4.0])
    unused = lt.constant([5.0]) * 2
graph.mark_output(total)
"""
FILES = {
    "cli_model.py": MODEL,
    "cli_neighbour.py": "SCALE = 2",
    "raises.py": "\nraise RuntimeError('two\\nlines')",
    "unparsable.py": "def f(:",
    "exits.py": "import sys; sys.exit(0)",
    "script.py": "import argparse; argparse.ArgumentParser().parse_args(); print('hello'); f = abs",
    "text.npy": "not an array",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAZYTENSOR_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def output_of(capsys):
    def run(line):
        status = main(shlex.split(line))
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed.out

    return run


@pytest.mark.parametrize(
    ("text", "shape", "dtype"),
    [
        ("float32[8,64]", (8, 64), "float32"),
        (" float32 [8, 64] ", (8, 64), "float32"),
        ("f32[n,64]", ("n", 64), "float32"),
        ("Float64[]", (), "float64"),
        ("float64", (), "float64"),
        ("np.int32(3,)", (3,), "int32"),
        ("i8[2x3]", (2, 3), "int8"),
        ("U16[1_000 0]", (1000, 0), "uint16"),
        ("bool[Batch]", ("Batch",), "bool"),
        ("double[1]", (1,), "float64"),
    ],
)
def test_input_takes_what_people_type(text, shape, dtype):
    assert parse_input(text) == (shape, np.dtype(dtype))


def test_input_takes_a_npy_file():
    for shape in ((2, 3), (), (0, 4)):
        np.save("batch.npy", np.zeros(shape, ">i2"))
        assert parse_input("batch.npy") == (shape, np.dtype(np.int16))


@pytest.mark.parametrize("stage", ["traced", "optimized", "fused"])
@pytest.mark.parametrize(
    ("target", "shown"),
    [
        ("cli_model.py:softmax --input f32[8,64]", "logits"),
        ("cli_model:jitted --input f32[n,64]", "float32[1024, 64]"),
        ("cli_model.py:tensor", "tanh"),
        ("cli_model.py:program", "output 1"),
        ("cli_model.py:lazy", "exp"),
        ("cli_model.py:graph", "float64[2]"),
        ("lazytensor:nn.sigmoid --input f64[3]", "sigmoid"),
    ],
)
def test_dot_draws_each_kind_of_target(output_of, target, shown, stage):
    text = output_of(f"dot {target} --stage {stage}")
    assert text.startswith("digraph") and shown in text
    assert ("subgraph cluster" in text) == (stage == "fused")


def test_stages_differ(output_of):
    assert "multiply" in output_of("dot cli_model.py:graph")
    optimized = output_of("dot cli_model.py:graph --stage Optimised")
    assert "4, 6" in optimized and "->" not in optimized


@pytest.mark.parametrize(
    ("file", "start"), [("g.dot", b"digraph"), ("g.svg", b"<?xml"), ("g.PNG", b"\x89PNG")]
)
def test_dot_writes_the_format_of_the_suffix(output_of, file, start):
    assert output_of(f"dot cli_model.py:tensor -o {file}") == ""
    assert Path(file).read_bytes().startswith(start)


def test_a_script_sees_neither_our_arguments_nor_our_output(output_of):
    assert output_of("dot script.py:f --input f32[2]").startswith("digraph")


def test_explain_prints_the_report_and_the_c(output_of):
    report = output_of("explain cli_model.py:softmax --input f32[8,64]")
    with_source = output_of("explain cli_model.py:softmax --input f32[8,64] --source")
    assert "kernel" in report and "for (" not in report
    assert with_source.startswith(report.rstrip()) and "for (" in with_source


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "required"),
        ("draw", "invalid choice"),
        ("cache", "required"),
        ("dot cli_model.py:tensor --stage late", "invalid choice"),
        ("dot cli_model.py", "file.py:name"),
        ("dot absent.py:f", "no file 'absent.py'"),
        ("dot absent:f", "No module named 'absent'"),
        ("dot cli_model.py:sofmax", "it has softmax, product"),
        ("dot cli_model.py:SCALE", "type int"),
        ("dot cli_model.py:softmax", "'logits'. Give one --input"),
        ("dot cli_model.py:branching --input f32 --input f32", "too many"),
        ("dot cli_model.py:tensor --input f32[2]", "is for functions"),
        ("dot cli_model.py:softmax --input f32[2", "float32[8,64]"),
        ("dot cli_model.py:softmax --input f32[-2]", "not '-2'"),
        ("dot cli_model.py:softmax --input f32[2,,3]", "whole number"),
        ("dot cli_model.py:softmax --input flot[2]", "no dtype 'flot'"),
        ("dot cli_model.py:softmax --input f16[2]", "float32"),
        ("dot cli_model.py:softmax --input absent.npy", "No such file"),
        ("dot cli_model.py:softmax --input text.npy", "not a .npy file"),
        ("dot cli_model.py:tensor -o g.bmp", ".svg or .png"),
        ("dot cli_model.py:tensor -o absent/g.dot", "cannot write"),
        ("explain cli_model.py:product --input f32[2,3] --input f32[4,5]", "cli_model.py:10: ValueError"),
        ("explain cli_model.py:branching --input f32[2]", "cli_model.py:13"),
        ("explain raises.py:f", "raises.py:2: RuntimeError: two lines"),
        ("explain unparsable.py:f", "unparsable.py, line 1"),
        ("explain exits.py:f", "__main__"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(capsys, line, said):
    assert main(shlex.split(line)) == 2
    printed = capsys.readouterr()
    [message] = printed.err.splitlines()
    assert said in message and printed.out == ""


def test_a_saved_custom_op_opens_only_when_trusted(capsys, output_of):
    doubled = lt.custom_op("doubled", c="a + a", numpy=lambda a: a + a)
    lt.jit(doubled).program(lt.placeholder((3,), lt.float32)).save("custom.lt")
    for line in ("dot custom.lt", "explain custom.lt", "export custom.lt -o out"):
        assert main(line.split()) == 2
        assert capsys.readouterr().err.endswith("with --trusted\n") and not Path("out").exists()
        assert "doubled" in output_of(f"{line} --trusted") or "doubled" in Path("out/model.c").read_text()


@pytest.mark.parametrize("options", ["--input f16[2] -o out", "--input f32[n,2] -o out"])
def test_no_message_names_the_launcher(capsys, options):
    assert main(["export", "cli_model.py:softmax", *options.split()]) == 2
    assert Path(__file__).name not in capsys.readouterr().err


def test_a_picture_without_graphviz(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["dot", "cli_model.py:tensor", "-o", "g.svg"]) == 2
    assert "install graphviz" in capsys.readouterr().err and not Path("g.svg").exists()


def test_doctor_reports_every_topic_despite_a_fault(capsys, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert main(["doctor"]) == 2
    printed = capsys.readouterr()
    [message] = printed.err.splitlines()
    assert "no-such-compiler" in message and "graphviz:" in printed.out


def in_a_process(*arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": str(Path(lt.__file__).parents[1]), **variables}
    command = [sys.executable, "-m", "lazytensor", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_doctor_fills_the_cache_and_clear_empties_it(output_of, tmp_path):
    done = in_a_process("doctor")
    assert done.returncode == 0 and "right answer" in done.stdout, done.stderr
    assert str(tmp_path / "cache") in output_of("cache info")
    entries = lt.cache.info().entries
    assert entries > 0 and f"Removed {entries} entries" in output_of("cache clear")
    assert lt.cache.info().entries == 0


def test_a_real_process():
    drawn = in_a_process("dot", "cli_model.py:program", PYTHONIOENCODING="ascii")
    svg = subprocess.run(
        ["dot", "-Tsvg"], input=drawn.stdout.encode(), capture_output=True, check=True
    ).stdout
    assert "größe" in svg.decode()
    failed = in_a_process("dot", "raises.py:f")
    assert (failed.returncode, failed.stderr) == (2, "lazytensor: raises.py:2: RuntimeError: two lines\n")


def test_an_input_with_spaces_needs_no_quotes(output_of):
    drawn = output_of("dot --input f32[2, 3, 4] cli_model.py:product --input=float32[ 4, 5 ]")
    assert "float32[2, 3, 5]" in drawn
