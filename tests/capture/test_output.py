"""What is printed or logged at run time has the settings and the exception that Python would have had."""

import collections
import csv
import json
import logging
import sys
import traceback
import types
import warnings

import numpy as np
import pytest

import lazytensor as lt

X = np.array([1.0, -2.0, 3.0])
LOG = logging.getLogger(__name__)


def test_print_options_hold_within_their_block(capsys):
    def f(x):
        with np.printoptions(precision=2):
            print(x / 3, [x / 7])
            kept = str(x / 9)
        print(kept, x / 3)
        return x

    f(X)
    wanted = capsys.readouterr().out
    compiled = lt.jit(f)
    compiled(X), compiled(X)
    assert capsys.readouterr().out == wanted * 2


def test_a_warning_filter_holds_within_its_block():
    def f(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.warn("hushed", stacklevel=1)
        warnings.warn("heard", stacklevel=1)
        return x

    with pytest.warns(UserWarning) as given:
        lt.jit(f)(X)
    assert [str(warning.message) for warning in given] == ["heard"]


def reraise():
    raise


@pytest.mark.parametrize("report", [lambda: LOG.exception("bad"), lambda: LOG.warning("bad", exc_info=True)])
def test_a_log_has_the_handled_exception(report, caplog):
    def f(x):
        try:
            if x[0] > 0:
                raise ValueError(f"{x[0]} is too large")
        except ValueError:
            report()
        return x

    compiled = lt.jit(f)
    compiled(-X), compiled(X)
    [record] = caplog.records
    assert record.filename == "test_output.py"
    assert "ValueError: 1.0 is too large" in caplog.text


def test_other_reports_have_the_handled_exception(capsys):
    def f(x):
        try:
            if x[0] > 0:
                raise ValueError(f"{x[0]} is too large")
        except ValueError:
            traceback.print_exc()
            print(sys.exc_info()[0].__name__, traceback.format_exc())
            reraise()
        return x

    with pytest.raises(ValueError, match="too large"):
        lt.jit(f)(X)
    assert capsys.readouterr() == (
        "ValueError ValueError: 1.0 is too large\n\n",
        "ValueError: 1.0 is too large\n",
    )


@pytest.mark.filterwarnings("ignore:.*retraced")
@pytest.mark.parametrize("way", ["filter", "function", "formatter", "handler", "adapter"])
def test_a_loggers_hooks_see_the_writes_before_each_record(way):
    class Hook(logging.Handler, logging.Formatter):
        def filter(self, record):
            return seen.append(state["step"]) or True

        format = emit = filter

    class Quiet(logging.Handler):
        def emit(self, record):
            seen.append(record.step) if way == "adapter" else self.formatter and self.format(record)

    @lt.jit
    def run(x):
        for _ in range(12):
            state["step"] += 1
            log.error("%s", x)

    state, seen, logger, quiet = {"step": 0}, [], logging.Logger("run"), Quiet()
    log = logging.LoggerAdapter(logger, state) if way == "adapter" else logger
    logger.addHandler(logging.NullHandler())
    run(1.0)
    logger.addHandler(Hook() if way == "handler" else quiet)
    if way == "formatter":
        quiet.setFormatter(Hook())
    elif way in ("filter", "function"):
        logger.addFilter(Hook() if way == "filter" else lambda record: Hook.filter(None, record))
    run(1.0)
    assert sorted(set(seen)) == list(range(13, 25))


def test_counters_deques_and_scipys_objects_are_shown_as_they_are_then(capsys, caplog):
    def report(x):
        counts, totals, recent = collections.Counter(), collections.Counter(), collections.deque(maxlen=2)
        for value in x:
            counts["moves"] += 1
            totals["energy"] += value
            recent.append(value)
            logging.error("%s %s %s %s", counts, totals, recent, np.polynomial.Polynomial(x))
            print(totals, f"{totals}", np.polynomial.Polynomial(x))

    shown = []
    for function in (report, lt.jit(report)):
        function(np.arange(3.0))
        shown.append((capsys.readouterr().out, caplog.text))
        caplog.clear()
    assert shown[0] == shown[1]


@pytest.mark.parametrize(
    "write",
    [
        lambda file, x: print([f"{v:.2f}" for v in x], file=file),
        lambda file, x: print({"rows": [(i, str(v)) for i, v in enumerate(x)]}, file=file),
        lambda file, x: json.dump([f"{v:.2f}" for v in x], file),
        lambda file, x: file.writelines(f"{v}\n" for v in x),
        lambda file, x: file.writelines(map(str, x)),
        lambda file, x: csv.writer(file).writerow(f"{v:.2f}" for v in x),
        lambda file, x: csv.writer(file).writerows([[i, f"{v:.2f}"] for i, v in enumerate(x)]),
        lambda file, x: csv.writer(file).writerows(zip(x, 2 * x, strict=True)),
    ],
)
def test_a_host_call_gets_the_strings_that_a_loop_makes(same_story, tmp_path, write):
    def scenario(jit):
        def save(x):
            with open(tmp_path / "out.txt", "w") as file:
                write(file, x)

        compiled = jit(save)
        compiled(np.ones(30))
        compiled(np.arange(30.0))
        return (tmp_path / "out.txt").read_text()

    same_story(scenario)


WITHOUT_SOURCE = eval("lambda held: 1.0 + (held.label == 'up')")


class Labelled:
    def __init__(self, label):
        self.label = label


@pytest.mark.parametrize(
    "show",
    [
        lambda label: str(ValueError(label)),
        lambda label: repr([KeyError(ValueError(label))]),
        lambda label: f"{types.SimpleNamespace(label=label)} {collections.deque([label])}",
        lambda label: "{held.label}".format(held=Labelled((label, 1))),  # noqa: UP032
        lambda label: print(label, ValueError(label), (label,), collections.deque([label])),
        lambda label: WITHOUT_SOURCE(Labelled(label)),
    ],
)
def test_an_object_shows_the_value_of_the_path_taken(same_story, capsys, show):
    def scenario(jit):
        f = jit(lambda x: show("up" if x > 0 else "down"))
        return f(1.0), f(-1.0), capsys.readouterr().out

    same_story(scenario)


def test_a_handler_shows_whichever_message_was_raised(agrees):
    def report(x):
        try:
            if x > 1:
                raise ValueError("large")
            if x < 0:
                raise ValueError("negative")
        except ValueError as error:
            return f"failed: {error}"

    agrees(report, (2.0,), (-1.0,), (0.5,))
