"""The fuzzer's random programs, exported. EXPORT_PROGRAMS sets how many of each family."""

import os

import pytest

import lazytensor as lt
from tests.export.harness import BUILDS, built
from tests.fuzz import properties
from tests.fuzz.generator import sample
from tests.fuzz.namespaces import Library

COUNT = int(os.environ.get("EXPORT_PROGRAMS") or 5)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["small", "large", "nested", "writes", "nested_writes"])
def test_random_programs(family, tmp_path, monkeypatch):
    builds = list(BUILDS.values())

    def through_c(function, inputs, named):
        program = lt.jit(lambda *values: function(Library(), *values)).program(*inputs)
        program.export_c(tmp_path)
        call, values = built(tmp_path, builds[0]), program._bind(tuple(inputs), {}).values

        def run():
            results = call(*values)
            for position in program._computation.written:  # it may be an aligned copy
                inputs[position][...] = values[position]
            return results

        return run

    def check(expected, prepare, *_):
        properties._compare("exported", prepare()(), expected)

    monkeypatch.setenv("LAZYTENSOR_BACKEND", "numpy")
    monkeypatch.setitem(properties._WAYS, "jit", through_c)
    monkeypatch.setattr(properties, "_check_against", check)
    for program in sample(family, COUNT):
        program.options["way"] = "jit"
        (tmp_path / "latest.py").write_text(program.snippet)
        program.run()
        builds.append(builds.pop(0))
