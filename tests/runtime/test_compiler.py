import ast
import importlib.machinery
import importlib.util
import os
import shlex
from pathlib import Path

import cffi
import jinja2
import numpy as np
import pytest

from lazytensor import system
from lazytensor.errors import LazyTensorError
from lazytensor.runtime import compiler, executor, library, target, templates
from tests.runtime.plans import OUT, additions, plan, source, step


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Leaves no compiler in sight, and returns a function that puts a stand-in on the path."""
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}/first{os.pathsep}{tmp_path}/second")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)

    def install(name, text=""):
        program = tmp_path / name
        program.parent.mkdir(exist_ok=True)
        program.write_text(text)
        program.chmod(0o755)
        compiler._find.cache_clear()
        return str(program)

    return install


def test_the_order_of_discovery(install, monkeypatch):
    assert compiler.find() is None
    with pytest.raises(LazyTensorError, match="pip install ziglang"):
        executor.LoadedPlan(additions(1))
    package = importlib.machinery.ModuleSpec("ziglang", None, origin=install("ziglang/__init__.py"))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: package)
    zig = install("ziglang/zig")
    assert compiler.find().command == (zig, "cc")
    for name in ("first/clang", "second/gcc", "second/cc", "first/cc"):
        program = install(name)
        assert compiler.find().command == (program,)
    monkeypatch.setenv("CC", "clang -g")
    assert compiler.find().name.endswith("first/clang -g")


def test_a_compiler_that_is_not_there_or_does_nothing_is_named(install, monkeypatch):
    monkeypatch.setenv("CC", "absent-cc -g")
    with pytest.raises(LazyTensorError, match="CC names the C compiler `absent-cc`"):
        compiler.find()
    for text, complaint in (("#!/bin/sh\n", "wrote no library"), ("not a program", "could not be started")):
        monkeypatch.setenv("CC", install("first/odd-cc", text))
        with pytest.raises(LazyTensorError, match=f"odd-cc` {complaint}"):
            executor.LoadedPlan(additions(1))


@pytest.mark.parametrize("command", ["ccache gcc", "gcc"])
def test_upgrading_the_compiler_behind_ccache_changes_the_identity(install, monkeypatch, tmp_path, command):
    os.symlink(install("first/ccache"), tmp_path / "first/gcc")
    monkeypatch.setenv("CC", command)
    install("second/gcc", "12")
    before = compiler.find().identity
    install("second/gcc", "13.1")
    assert compiler.find().identity != before


def test_the_identity_survives_an_image_that_keeps_whole_seconds(install):
    program = install("first/gcc")

    def identity(nanoseconds):
        os.utime(program, ns=(nanoseconds, nanoseconds))
        compiler._find.cache_clear()
        return compiler.find().identity

    second = 1_700_000_000 * 10**9
    assert identity(second + 999_999_999) == identity(second) != identity(second + 10**9)


def test_flags_suit_the_system_and_give_way_to_cc():
    def flags(*arguments, family="x86-64", system="linux"):
        return set(compiler.choose_flags(("cc", *arguments), "gcc-12", family, system)[0])

    assert {"-O1", "-march=native", "-ffp-contract=off", "-nostdlib"} <= flags()
    assert flags() - flags("-O3", "-march=haswell", "-fmath-errno") == {
        "-O1",
        "-march=native",
        "-fno-math-errno",
    }
    assert flags() - flags("--param=lim-expensive=20") == {"--param=lim-expensive=1"}
    assert "-O2" in compiler.choose_flags(("gcc",), "gcc", "arm64", "darwin")[0]
    assert not {"-nostdlib", "-nostartfiles"} & flags("-fsanitize=address")
    assert {flag for flag in flags(family="arm64") if flag.startswith("-m")} == {
        "-march=armv8-a",
        "-mtune=native",
    }
    assert "-mcpu=generic" in compiler.choose_flags(("zig", "cc"), "zig", "arm64", "linux")[0]
    assert not [flag for flag in flags(family="arm64", system="darwin") if flag.startswith(("-m", "-no"))]


def test_the_target_agrees_with_the_compiler_also_when_narrowed(monkeypatch):
    report = source("""
        double *facts = launch->buffers[0];
        facts[0] = 16, facts[1] = 0;
        #if defined __AVX512F__
        facts[0] = 64;
        #elif defined __AVX2__
        facts[0] = 32;
        #endif
        #if defined __FMA__ || defined __aarch64__
        facts[1] = 1;
        #endif""")
    command = compiler.find().command
    narrowings = ["-mno-avx2", "-march=nehalem"] if target.processor().family == "x86-64" else []
    for flag in ["", *narrowings]:
        monkeypatch.setenv("CC", f"{shlex.join(command)} {flag}")
        [facts] = executor.LoadedPlan(plan([step(report, [OUT])], [(2,)], inputs=0))()
        np.testing.assert_array_equal(facts, [target.host().vector_bytes, target.host().has_fma], flag)


def test_targets_of_other_machines(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_NUM_THREADS", "97")
    wide, cores = target.Processor("x86-64", (), ("avx2", "avx512f", "fma")), system.available_cpus()
    assert target.narrowed(wide, ()) == (64, 32, True, cores)
    assert target.narrowed(wide, ("gcc", "-march=x86-64-v3")) == (32, 16, True, cores)
    assert target.narrowed(wide, ("zig", "cc", "-march=x86_64_v2")) == (16, 16, False, cores)
    assert target.narrowed(target.Processor("arm64", (), ()), ()) == (16, 32, True, cores)


def test_the_stored_declaration_is_what_cffi_emits(tmp_path):
    builder = cffi.FFI()
    builder.cdef(library.DECLARATION)
    builder.set_source("lazytensor", None)
    builder.emit_python_code(str(tmp_path / "emitted.py"))

    def arguments(path):
        nodes = ast.walk(ast.parse(Path(path).read_text()))
        return {node.arg: ast.literal_eval(node.value) for node in nodes if isinstance(node, ast.keyword)}

    assert arguments(library.__file__) == arguments(tmp_path / "emitted.py") != {}


def test_filling_a_template_gives_what_jinja_would():
    values = {
        "symbols": "a, b",
        "object_bytes": 1,
        "tuple_bytes": 2,
        "max_threads": 3,
        "small_workspace_bytes": 4,
    }
    runtime = [f"c/runtime/{name}" for name in os.listdir(os.path.join(templates.folder(), "c/runtime"))]
    for name in ["c/launch.h.j2", *runtime]:
        assert templates.exists(name)
        assert templates.fill(name, **values) == templates.render(name, **values)
    assert not templates.exists("c/absent.j2")
    with pytest.raises(jinja2.UndefinedError):
        templates.render("c/runtime/exports.c.j2")
