import inspect
import pickle
import runpy
from pathlib import Path
from types import ModuleType

import lazytensor as lt

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools/list_public_names.py"))


def test_the_public_names_and_signatures_are_the_listed_ones():
    """After a deliberate change, run `python tools/list_public_names.py`."""
    assert TOOL["listing"]().splitlines() == TOOL["LIST"].read_text(encoding="utf-8").splitlines()


def test_a_module_shows_only_what_it_exports():
    for path, module in TOOL["public"]().items():
        if isinstance(module, ModuleType):
            assert dir(module) == sorted(module.__all__), path
    assert set(dir(lt)) - set(lt.__all__) == {"dask", "__version__"}


def test_every_public_module_function_class_and_method_has_a_docstring():
    def needs_one(value):
        return isinstance(value, ModuleType | property) or (callable(value) and TOOL["is_ours"](value))

    def has_one(value):
        text = inspect.getdoc(value)
        # Named tuples and dataclasses make one up from their fields.
        return text and not (isinstance(value, type) and text.startswith(f"{value.__name__}("))

    assert [path for path, value in TOOL["public"]().items() if needs_one(value) and not has_one(value)] == []


def test_every_public_function_pickles_by_its_name():
    for module in filter(inspect.ismodule, [lt, *TOOL["public"]().values()]):
        for function in filter(inspect.isfunction, [getattr(module, name) for name in dir(module)]):
            assert pickle.loads(pickle.dumps(function)) is function
