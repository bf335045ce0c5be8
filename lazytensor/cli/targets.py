"""What TARGET means: finding the user's object, and tracing it if it is a function."""

import contextlib
import importlib
import importlib.machinery
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from lazytensor.cli.inputs import InputType
from lazytensor.errors import LazyTensorError
from lazytensor.programs.jit import jit
from lazytensor.programs.program import Program
from lazytensor.programs.program import load as load_program
from lazytensor.tensor.inputs import placeholder
from lazytensor.tensor.recording import Recording
from lazytensor.tensor.tensor import Tensor

Inspectable = Tensor | Recording | Program

_MOST_NAMES_LISTED = 12


def load(target: str, inputs: Sequence[InputType], trusted: bool) -> Inspectable:
    """The object that `file.py:name`, `module:name` or `file.lt` names. A function is traced on `inputs`."""
    place, _, name = target.rpartition(":")
    if _is_saved(target, place):
        return _saved(target, inputs, trusted)
    if not place or not name:
        raise LazyTensorError(f"TARGET must be file.py:name or module:name, or a .lt file, not {target!r}")
    with _as_a_script(place):
        found: Any = _import(place)
        for part in name.split("."):
            if not hasattr(found, part):
                raise LazyTensorError(f"{place} has no {name!r}{_choices(found)}")
            found = getattr(found, part)
        if isinstance(found, Inspectable):
            if inputs:
                raise LazyTensorError(f"--input is for functions, and {name} is a {type(found).__name__}")
            return found
        if not callable(found):
            raise LazyTensorError(
                f"{name} has type {type(found).__name__}, but TARGET is a Tensor, Graph, Program or function"
            )
        return _traced(found, name, inputs)


def _is_saved(target: str, place: str) -> bool:
    exists = os.path.exists(os.path.expanduser(target))
    return (exists and not target.endswith(".py")) or (not place and target.lower().endswith(".lt"))


def _saved(target: str, inputs: Sequence[InputType], trusted: bool) -> Program:
    if inputs:
        raise LazyTensorError(f"--input is for functions, and {target} is a saved Program")
    try:
        return load_program(os.path.expanduser(target), trusted)
    except OSError as error:
        raise LazyTensorError(f"cannot read {target!r}: {error.strerror}") from None
    except LazyTensorError as error:
        raise LazyTensorError(str(error).replace("lt.load(path, trusted=True)", "--trusted")) from None


@contextlib.contextmanager
def _as_a_script(place: str) -> Iterator[None]:
    """Let the user's code import its neighbours, and keep it from our arguments and standard output."""
    folder = os.path.abspath(os.path.dirname(place))
    path, argv = sys.path, sys.argv
    sys.path, sys.argv = [folder, *path, os.getcwd()], [place]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except SystemExit:
        raise LazyTensorError(f'{place} exited: put its script under `if __name__ == "__main__":`') from None
    finally:
        sys.path, sys.argv = path, argv


def _import(place: str) -> ModuleType:
    if not place.endswith(".py") and all(part.isidentifier() for part in place.split(".")):
        return importlib.import_module(place)
    file = Path(place).expanduser()
    if not file.is_file():
        raise LazyTensorError(f"there is no file {place!r}")
    # A name of its own, so that a file called random.py displaces nothing.
    loader = importlib.machinery.SourceFileLoader("_lazytensor_target", str(file.absolute()))
    module = sys.modules[loader.name] = ModuleType(loader.name)
    module.__file__ = loader.path
    loader.exec_module(module)
    return module


def _choices(owner: Any) -> str:
    names = [
        name
        for name, value in getattr(owner, "__dict__", {}).items()
        if isinstance(value, Inspectable)
        or (callable(value) and getattr(value, "__module__", None) == getattr(owner, "__name__", ""))
    ]
    public = [name for name in names if not name.startswith("_")]
    return f"; it has {', '.join(public[:_MOST_NAMES_LISTED])}" if public else ""


def _traced(function: Callable[..., Any], name: str, inputs: Sequence[InputType]) -> Program:
    try:
        inspect.signature(function).bind(*inputs)
    except TypeError as error:
        raise LazyTensorError(
            f"{name}: {error}. Give one --input for each argument, as in --input 'float32[8,64]'"
        ) from None
    except ValueError:
        pass  # a built-in function has no signature, and checks its own arguments
    return jit(function).program(*[placeholder(shape, dtype) for shape, dtype in inputs])
