"""What surrounds the numbers: headers, linking, names, refusals, the command and the example."""

import os
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import lazytensor as lt
from lazytensor.cli import main
from lazytensor.runtime import target
from tests.export.harness import STRICT, Rejected, assert_close, built, documented, run

ROOT = Path(__file__).parents[2]
CORTEX_M4 = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]


@pytest.fixture
def program():
    x = lt.placeholder(("n", 3), "float64", "x")
    return lt.compile([x], lt.exp(x).sum(0))


def varied():
    """A program with a product, a loop of many small carries, a check, a sort and both kinds of float."""

    def function(x, w, i):
        def step(_, rows):
            return [np.tanh(a @ w[:16, :16] + b) for a, b in zip(rows, rows[1:] + rows[:1], strict=True)]

        rows = lt.fori_loop(0, 5, step, list(x[:, :16]))
        return np.stack(rows), np.sort((x @ w).sum(0)), np.sin(x[i].astype(np.float64)) ** 1.5

    return lt.jit(function).program(np.ones((40, 70), "f4"), np.ones((70, 90), "f4"), np.arange(3))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_two_models_link_into_one_cpp_program(compiler, program, tmp_path):
    program.export_c(tmp_path, "first", sizes={"n": 2})
    lt.jit(lambda x, new: np.exp(x[new])).program(np.ones(3), np.int64(0)).export_c(tmp_path, name="second")
    (tmp_path / "main.cpp").write_text(
        '#include <cstdio>\n#include "first.h"\n#include "second.h"\n#include "first.h"\n'
        "alignas(64) static char room[FIRST_WORKSPACE_BYTES + SECOND_WORKSPACE_BYTES];\n"
        "int main() {\n"
        "    double x[FIRST_X_SIZE] = {0, 0, 0, 0, 1, 0}, sums[FIRST_RESULT_SIZE], y;\n"
        "    const int64_t good = 1, bad = 3;\n"
        "    if (first(x, sums, room) || second(sums, &good, &y, room)) return 1;\n"
        '    std::printf("%.17g", y);\n'
        "    return second(sums, &bad, &y, room) != SECOND_ERROR_1;\n"
        "}\n"
    )
    (tmp_path / "both.c").write_text('#include "first.c"\n#include "second.c"\n')
    run("gcc", "-std=c99", *STRICT, "-c", "first.c", "second.c", "both.c", cwd=tmp_path)
    run(compiler, "-std=c++11", *STRICT, "main.cpp", "first.o", "second.o", "-o", "main", cwd=tmp_path)
    assert float(run(tmp_path / "main")) == pytest.approx(np.exp(1 + np.e), rel=1e-14)


def test_it_has_one_symbol_no_state_and_needs_only_libm(tmp_path):
    varied().export_c(tmp_path)
    run("gcc", "-std=c99", *STRICT, "-fno-stack-protector", "-c", "model.c", cwd=tmp_path)
    symbols = [line.split()[-2:] for line in run("nm", "model.o", cwd=tmp_path).decode().splitlines()]
    assert [(kind, name) for kind, name in symbols if kind not in "trU"] == [("T", "model")]
    assert {name for kind, name in symbols if kind == "U"} <= {"memcpy", "copysign", "sinl", "sqrt", "trunc"}
    text = (tmp_path / "model.c").read_text() + (tmp_path / "model.h").read_text()
    assert all(name.startswith("MODEL_") for name in re.findall(r"#define (\w+)", text))
    # As a compiler with none of GNU's extensions sees it.
    run("clang", "-std=c99", "-fgnuc-version=0", "-pedantic-errors", "-fsyntax-only", "model.c", cwd=tmp_path)
    assert "__builtin" not in text


@pytest.mark.slow
@pytest.mark.parametrize("level", ["-O0", "-Os", "-O3"])
def test_it_links_for_a_cortex_m4_with_a_small_stack(level, tmp_path):
    varied().export_c(tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "model.h"\nint main(void) { return model(0, 0, 0, 0, 0, 0, 0); }\n'
    )
    run(*CORTEX_M4, "-std=c99", *STRICT, level, "-fstack-usage", "-c", "model.c", cwd=tmp_path)
    run(*CORTEX_M4, "--specs=nosys.specs", "main.c", "model.o", "-lm", "-o", "firmware.elf", cwd=tmp_path)
    needed = run("arm-none-eabi-nm", "-u", "model.o", cwd=tmp_path).decode().split()
    assert "fma" not in needed  # this processor has it only for floats, and newlib's rounds twice
    frames = [int(line.split("\t")[1]) for line in (tmp_path / "model.su").read_text().splitlines()]
    assert max(frames) < 4096  # the carries alone are 5,120 bytes


def test_the_text_depends_on_neither_this_machine_nor_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "no such compiler"))
    for name, machine in [("a", target.Target(64, 32, True, 96)), ("b", target.Target(16, 16, False, 1))]:
        monkeypatch.setattr(target, "host", lambda machine=machine: machine)
        varied().export_c(tmp_path / name)
    assert (tmp_path / "a/model.c").read_text() == (tmp_path / "b/model.c").read_text()


def test_like_layers_share_a_kernel_and_equal_constants_an_array(tmp_path):
    weights = np.linspace(-0.1, 0.1, 900).reshape(30, 30)

    def layers(x):
        for _ in range(12):
            x = np.tanh(x @ weights.copy())
        return x

    x = np.linspace(-1, 1, 600).reshape(20, 30)
    lt.jit(layers).program(x).export_c(tmp_path)
    source = (tmp_path / "model.c").read_text()
    assert source.count("void model_kernel") <= 2
    assert source.count("static const double model_constant") == 1
    assert_close(built(tmp_path)(x)[0], layers(x))


def test_the_header_documents_each_leaf_under_a_safe_name(tmp_path):
    def function(params, I, workspace, model, rng, P, p, mode):  # noqa: E741
        P += params["a*/b"] + params["größe"][0]
        return {"z": I * 1j, "note": mode, "pair": (workspace > model, rng.random() + p)}

    x = np.ones(2, np.float32)
    arguments = [{"a*/b": x, "größe": [x]}, x, x, x, lt.random.default_rng(0), x.copy(), x, "static"]
    lt.jit(function).program(*arguments).export_c(tmp_path)
    found = {each.name: (each.role, each.dtype.name, each.shape) for each in documented(tmp_path / "model.h")}
    vector = ("in", "float32", [2])
    assert found == {
        **dict.fromkeys(["params_a_b", "params_gr_e_0", "I_", "workspace_2", "model_", "p"], vector),
        "rng": ("in", "uint64", []),
        "P": ("in, out", "float32", [2]),
        "result_pair_0": ("out", "bool", [2]),
        "result_pair_1": ("out", "float32", [2]),
        "result_z": ("out", "complex64", [2]),
    }
    header = (tmp_path / "model.h").read_text()
    assert all(text in header for text in ("a random key", "as pairs", "MODEL_RESULT_Z_SIZE 4", "float *P,"))
    built(tmp_path)


def test_an_argument_may_be_named_as_any_macro_of_the_headers(tmp_path):
    headers = "".join(f"#include <{name}.h>\n" for name in ("float", "math", "stdbool", "stdint", "string"))
    defined = run("gcc", "-D_GNU_SOURCE", "-dM", "-E", "-", given=headers.encode()).decode()
    names = sorted(set(re.findall(r"#define ([A-Za-z]\w*)", defined)))
    assert "MATH_ERRNO" in names
    inputs = [lt.placeholder((), "float64", name) for name in names]
    lt.compile(inputs, inputs[names.index("MATH_ERRNO")] + 1).export_c(tmp_path)
    run("gcc", "-D_GNU_SOURCE", *STRICT, "-fsyntax-only", "model.c", cwd=tmp_path)


def test_no_name_escapes_its_comment_or_string(tmp_path):
    text = '*/ "\\\n/*/ ???/ \u202e%s'
    x, i = lt.placeholder(3, "float64", text), lt.placeholder((), "int64", "v0")
    lt.compile([x, i], {text: eval(compile("x[i]", text.replace("/", "") + "???", "eval"))}).export_c(
        tmp_path
    )
    call = built(tmp_path)
    assert call([4, 5, 6], 1) == [5]
    with pytest.raises(Rejected, match=re.escape('* "')):
        call([4, 5, 6], 3)


def test_a_saved_program_exports_by_the_command(program, tmp_path):
    program.save(tmp_path / "saved.lt")
    assert main(["export", str(tmp_path / "saved.lt"), "--size", "n=0", "-o", str(tmp_path)]) == 0
    assert_close(built(tmp_path)([])[0], np.zeros(3))


def test_a_program_may_have_no_inputs_and_no_work(tmp_path):
    lt.compile([], lt.arange(3.0)).export_c(tmp_path)
    assert_close(built(tmp_path)()[0], np.arange(3.0))
    lt.jit(lambda x: None).program(np.ones(2)).export_c(tmp_path)
    assert built(tmp_path)(np.ones(2)) == []


@pytest.mark.parametrize("name", ["", "2d", "a-b", "../x", "é", "_x", "int", "class", "exp", "main", "math"])
def test_bad_names_are_refused(name, program, tmp_path):
    with pytest.raises(ValueError, match=r"test_exported_files.py:\d+: .*name"):
        program.export_c(tmp_path / "out", name, {"n": 1})
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("sizes", "error", "message"),
    [
        (None, lt.LazyTensorError, "sizes={'n': 8}"),
        ({"n": 1, "m": 2}, ValueError, "no named size 'm'. It has 'n'"),
        ({"n": -1}, ValueError, "negative"),
        ({"n": 2.0}, TypeError, "integer"),
        ([8], TypeError, "dict"),
    ],
)
def test_bad_sizes_are_refused(sizes, error, message, program, tmp_path):
    with pytest.raises(error, match=message):
        program.export_c(tmp_path, sizes=sizes)


@pytest.mark.parametrize("in_a_loop", [False, True])
@pytest.mark.parametrize(
    ("name", "step"), [("fft", lambda x: np.fft.fft(x).real), ("qr", lambda x: np.linalg.qr(x)[1])]
)
def test_a_host_step_is_named_and_old_files_stay(name, step, in_a_loop, tmp_path):
    (tmp_path / "model.c").write_text("old")
    function = (lambda x: lt.fori_loop(0, 3, lambda _, x: step(x), x)) if in_a_loop else step
    with pytest.raises(
        lt.LazyTensorError, match=f"test_exported_files.py:{step.__code__.co_firstlineno}: .*{name}"
    ):
        lt.jit(function).program(np.eye(4)).export_c(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"model.c": "old"}


def test_a_folder_that_cannot_be_written_leaves_old_files_whole(program, tmp_path):
    (tmp_path / "model.c").write_text("old")
    (tmp_path / "model.h").mkdir()
    for folder in (tmp_path, tmp_path / "model.c", tmp_path / "model.c" / "below"):
        with pytest.raises(OSError, match=r"cannot export model\.c and model\.h to"):
            program.export_c(folder, sizes={"n": 1})
    assert sorted(os.listdir(tmp_path)) == ["model.c", "model.h"]
    assert (tmp_path / "model.c").read_text() == "old"


def test_the_command(tmp_path, capsys):
    (tmp_path / "user.py").write_text("def total(x):\n    return x.sum(0)\n")
    command = ["export", f"{tmp_path}/user.py:total", "--input", "f32[n,2]", "-o", str(tmp_path / "out")]
    for more, message in [
        ([], "--size n=8"),
        (["--size", "n"], "n=8"),
        (["--size=n=3", "--name=a b"], "identifier"),
    ]:
        assert main(command + more) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert message in line and ".py" not in line
    assert main([*command, "--size", "n=3"]) == 0
    assert "model.h" in capsys.readouterr().out
    assert built(tmp_path / "out")(np.arange(6))[0].tolist() == [6, 9]


def test_the_kalman_filter_in_c_follows_numpy_with_finite_differences(tmp_path):
    def differences(function):
        return lambda x: np.stack([function(x + h) - function(x - h) for h in 1e-6 * np.eye(5)], 1) / 2e-6

    example = runpy.run_path(str(ROOT / "examples/kalman.py"))
    truth, readings = example["simulate"](100)
    track = example["track_in_c"](readings, tmp_path)
    state, covariance = np.array([29, 1, 4, 1.3, 0]), np.diag([4, 4, 4, 0.25, 0.25])
    for reading, row in zip(readings, track, strict=True):
        surprise = example["filter_step"](state, covariance, reading, differences)["surprise"]
        np.testing.assert_allclose(row, [*state, surprise], atol=1e-6)
    assert np.abs(track[50:, :2] - truth[50:, :2]).max() < 1


@pytest.mark.slow
def test_the_example_runs_and_builds_for_a_cortex_m4(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert b"filter in C" in run(sys.executable, ROOT / "examples/kalman.py", cwd=tmp_path)
    sources = [ROOT / "examples/kalman_main.c", "kalman.c"]
    run(*CORTEX_M4, *STRICT, "-Os", "-I.", "--specs=nosys.specs", *sources, "-lm", cwd=tmp_path / "out")
