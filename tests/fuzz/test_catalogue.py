"""The catalogue stays whole: every public function is drawn, or left out for a reason."""

import functools
import inspect
import itertools
import re
from random import Random

import pytest

import lazytensor as lt
from tests.fuzz import catalogue, shrink
from tests.fuzz.composing import CHOICE, SECTIONS, Composer, templates

MODULES = ("linalg", "fft", "special", "nn", "random", "lib.stride_tricks")
CALLED = re.compile(r"(?<![\w.])[a-z_][\w.]*")


def public_functions():
    names = [*lt.__all__]
    for module in MODULES:
        names += [f"{module}.{name}" for name in found(module).__all__]
    return {name for name in names if callable(found(name)) and not inspect.isclass(found(name))}


def found(name):
    return functools.reduce(getattr, name.split("."), lt)


def spellings(template):
    if "#" in template:
        return [text for count in "123" for text in spellings(template.replace("#", count))]
    if not (match := CHOICE.search(template)):
        return [template]
    before, after = template[: match.start()], template[match.end() :]
    return [text for choice in match[1].split("|") for text in spellings(before + choice + after)]


def covering(section):
    """Lines of a section that name each of its functions, with one at least from each template."""
    seen, public = set(), public_functions()
    for template in templates(section):
        for number, text in enumerate(spellings(template)):
            names = set(CALLED.findall(text))
            is_missing = any(name.startswith("nn.") and name not in public for name in names)
            if not is_missing and (not number or not names & public <= seen):
                seen |= names
                yield text


def test_every_public_function_is_drawn_or_left_out_for_a_reason():
    drawn = {name for section in SECTIONS for text in covering(section) for name in CALLED.findall(text)}
    left_out = set(" ".join(catalogue.LEFT_OUT.values()).split())
    assert public_functions() - drawn - left_out == set(), "add these to tests/fuzz/catalogue.py"
    assert left_out - set(lt.__all__) - public_functions() == set()


def test_no_submodule_is_overlooked():
    modules = {name for name in lt.__all__ if inspect.ismodule(found(name))}
    without_array_functions = {"cache", "optim", "tree"}
    assert modules - {name.split(".")[0] for name in MODULES} == without_array_functions


def program_with(section, text):
    for seed, rank in itertools.product(range(20), SECTIONS[section][1] or (2, 3)):
        b = Composer(Random(seed), "float64", "lazy" if section == "SELECTING" else "jit", largest=4000)
        b.results.append(b.input((7, 4, 6, 3, 4)[:rank], "float64"))
        if (count := re.search(r"nn\.\w+(\d)d", text)) and int(count[1]) != rank - 2:
            continue
        with b.attempt():
            b.results.append(b.draw(section, text, b.results[0]))
            return b.program()
    pytest.fail(f"{text} is never fit to be drawn")


@pytest.mark.parametrize("section", SECTIONS)
def test_each_function_can_be_drawn_and_agrees_with_numpy(section, monkeypatch):
    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    for text in covering(section):
        program = program_with(section, text)
        if error := shrink.failure(program):
            pytest.fail(shrink.report(program, error), pytrace=False)
