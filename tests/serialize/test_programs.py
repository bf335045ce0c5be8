"""A loaded Program does what the saved one did."""

import collections
import dataclasses
import enum
import pickle

import cloudpickle
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lazytensor as lt
from lazytensor.cli import main
from lazytensor.runtime import compiler
from tests.serialize.samples import FILES, Layer, Report, with_custom_op

X = np.array([0.5, 1.0, 2.0])
Mode = enum.Enum("Mode", "FAST SLOW")


@dataclasses.dataclass(frozen=True)
class Config:
    depth: int
    mode: Mode


@pytest.fixture
def reloaded(tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")

    def twice(program, trusted=False):
        for _ in range(2):
            program.save(tmp_path / "model.lt")
            program = lt.load(tmp_path / "model.lt", trusted)
        return program

    return twice


def test_names_and_named_sizes(reloaded):
    x, w = lt.placeholder(("n", 3), lt.float64, name="x"), lt.placeholder((3,), lt.float64, name="wé")
    loss = lt.mean((x @ w) ** 2)
    original = lt.compile([x, w], [loss, *lt.gradients(loss, [w])])
    program = reloaded(original)
    assert repr(program) == repr(original)
    for rows in (1, 7):
        a = np.arange(3.0 * rows).reshape(rows, 3)
        value, slope = program(x=a, wé=X)
        assert_allclose([value, *slope], [np.mean((a @ X) ** 2), *(2 * a.T @ (a @ X) / rows)])


def test_nesting_without_the_classes(reloaded):
    def function(layer, report):
        keys = {"z": layer.weight, 3: None, (1, "a"): [], None: "text", 1.0: ()}
        return keys, collections.OrderedDict(b=layer.bias, a=report.values), layer, Report(-X, unit=("k", 2))

    program = reloaded(lt.jit(function).program(Layer(X, 1.0), Report(X)))
    for arguments in [(Layer(X, 2.0), Report(X)), ((X, 2.0), {"values": X})]:
        keys, ordered, layer, report = program(*arguments)
        assert [*keys.items()][1:] == [(3, None), ((1, "a"), []), (None, "text"), (1.0, ())]
        assert type(ordered) is collections.OrderedDict and list(ordered) == ["b", "a"]
        assert (type(layer).__name__, layer._fields, layer.bias) == ("Layer", Layer._fields, 2.0)
        assert dataclasses.is_dataclass(report) and report.unit == ("k", 2)
    for module in (pickle, cloudpickle):
        twin, (own, other) = pickle.loads(module.dumps((program, (layer, report))))
        assert twin(own, Report(X))[2].bias == 2.0 and other.unit == ("k", 2)
    for wrong in [((X,), Report(X)), ({"weight": X}, Report(X)), (layer, Report(X, unit="cm"))]:
        with pytest.raises(ValueError, match="is nested as"):
            program(*wrong)


def test_static_arguments_may_be_left_out_but_not_changed(reloaded):
    function = lt.jit(lambda x, k, f, config: f(x) * k * config.depth, static_argnames="config")
    right = {"k": 2, "f": np.tanh, "config": Config(3, Mode.FAST)}
    program = reloaded(function.program(X, **right))
    assert_allclose([program(X), program(X, **right)], [np.tanh(X) * 6] * 2)
    for wrong in [{"k": 3}, {"k": 2.0}, {"f": np.sin}, {"config": Config(3, Mode.SLOW)}]:
        with pytest.raises(ValueError, match="is static"):
            program(X, **right | wrong)


def test_weak_scalars_stay_weak(reloaded):
    program = reloaded(lt.jit(lambda x, rate: (x * rate, rate / 2)).program(X.astype(np.float32), 0.1))
    scaled, half = program(lt.asarray(X, lt.float32), 3.0)
    assert_array_equal((scaled * half).numpy(), X.astype(np.float32) * 4.5, strict=True)


def test_captured_data_is_kept_bit_for_bit_as_it_was_when_saved(reloaded):
    odd = np.array([[-0.0, np.nan], [np.inf, 5e-324]])
    sources = [
        odd.T,
        odd.astype(">f4"),
        np.array([0, 2], np.uint8).view(bool),
        np.zeros((0, 3)),
        np.array(1j),
    ]
    held = [lt.asarray(source, copy=None if source.dtype.isnative else True) for source in sources]
    program = reloaded(lt.jit(lambda: (held, held[0] * 2)).program())
    held[0][...] = 1
    found, doubled = program()
    assert_array_equal(doubled, odd.T * 2)
    assert found[0].tobytes() == odd.T.tobytes()
    for value, source in zip(found, sources, strict=True):
        assert_array_equal(value, source)


def test_generators_go_on_from_where_they_were(reloaded):
    rng, x = lt.random.default_rng(3), lt.placeholder((3,), lt.float64)
    for original in (
        lt.jit(lambda x: x + rng.normal()).program(X),
        lt.compile([x], rng.normal(x) * rng.normal(x)),
    ):
        original(X)
        program = reloaded(original)
        drawn = [program(X), program(X)]
        assert_array_equal(drawn, [original(X), original(X)])
        assert (drawn[0] != drawn[1]).all()


def test_a_long_chain(reloaded):
    y = x = lt.placeholder((), lt.int64)
    for _ in range(700):
        y = -y + 1
    program = lt.compile([x], y)
    assert reloaded(program)(5) == pickle.loads(pickle.dumps(program))(5) == 5


def test_errors_keep_their_type_and_line(reloaded):
    program = reloaded(lt.jit(lambda w: np.average(X, weights=w)).program(X))
    with pytest.raises(ZeroDivisionError, match=r"Weights sum to zero.*test_programs\.py:\d+"):
        program(X * 0)


def test_what_a_file_cannot_carry_is_named(tmp_path):
    for program, name in [
        (lt.jit(lambda x, f: f(x)).program(X, lambda x: x), "static argument 'f', a function"),
        (lt.jit(lambda x: {Mode.FAST: x}).program(X), "the dict key <Mode.FAST"),
        (lt.jit(lambda x: collections.defaultdict(list, a=x)).program(X), "defaultdict"),
        (lt.jit(lambda x: Report(x, unit=print)).program(X), "Report.unit"),
    ]:
        with pytest.raises(lt.LazyTensorError, match=f"cannot save this program: .*{name}"):
            program.save(tmp_path / "model.lt")
    assert not list(tmp_path.iterdir())


def test_a_custom_op_needs_trust_and_keeps_its_derivatives(reloaded):
    with pytest.raises(lt.LazyTensorError, match=r"holds C code: custom_op 'grow'.*trusted=True"):
        reloaded(with_custom_op())
    program = reloaded(with_custom_op(), trusted=True)
    for each in (program, *[pickle.loads(module.dumps(program)) for module in (pickle, cloudpickle)]):
        assert_allclose(lt.hessian(lambda a, f=each: f(a, 2.0).sum())(X), np.diag(2 * np.exp(X)))


def test_an_untraceable_custom_op_needs_a_compiler(reloaded, monkeypatch):
    op = lt.custom_op("gamma", "tgamma(a)", lambda a: scipy.special.gamma(np.asarray(a)))
    program = reloaded(lt.jit(op).program(X), trusted=True)
    with pytest.raises(lt.LazyTensorError, match=r"'gamma' was loaded with only its C.*needs a C compiler"):
        program(X)
    with pytest.raises(lt.LazyTensorError, match="without a gradient"):
        lt.grad(lambda x: program(x).sum())(X)
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "c")
    assert_allclose(reloaded(program, trusted=True)(X), scipy.special.gamma(X))


@pytest.mark.filterwarnings("ignore:lazytensor found no C compiler")
def test_without_a_compiler(monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "auto")
    monkeypatch.setattr(compiler, "find", lambda: None)
    program = lt.load(FILES / "format1_custom_op.lt", trusted=True)
    assert_allclose(program(X, 2.0), 2 * np.exp(X))
    assert program.kernels == ()


def test_the_command_line_takes_a_file(tmp_path, capsys):
    path = str(tmp_path / "a:model.lt")
    lt.jit(lambda x: np.tanh(x).sum()).program(X).save(path)
    for command, word in [
        (["dot"], "tanh"),
        (["dot", "--stage", "fused"], "kernel"),
        (["explain"], "test_programs.py"),
    ]:
        assert main([*command, path]) == 0
        assert word in capsys.readouterr().out
    assert main(["export", path, "-o", str(tmp_path)]) == 0
    assert "tanh" in (tmp_path / "model.c").read_text()
    (tmp_path / "notes.lt").write_text("notes")
    for arguments, words in [
        ([path, "--input", "f32[3]"], "--input is for functions"),
        ([str(tmp_path / "missing.lt")], "No such file"),
        ([str(tmp_path / "notes.lt")], "is not a lazytensor file"),
        ([str(FILES / "format1_custom_op.lt")], "--trusted"),
    ]:
        assert main(["dot", *arguments]) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert words in line
