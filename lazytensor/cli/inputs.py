"""What `--input` means."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lazytensor.errors import LazyTensorError
from lazytensor.graph.dtypes import DType, supported

_TYPE = r"(?:(?:np|numpy|lt)\.)?(?P<dtype>[a-z]\w*)?\s*(?:\[(?P<square>.*)\]|\((?P<round>.*)\))?"
_KINDS = {"f": "float", "fp": "float", "i": "int", "s": "int", "u": "uint", "c": "complex"}
_EXAMPLES = "write it as float32[8,64], f32[n,64], float64[] or the path of a .npy file"


class InputType(NamedTuple):
    shape: tuple[int | str, ...]
    dtype: DType


def rejoined(words: Sequence[str]) -> list[str]:
    """The command's words, with an unquoted `float32[8, 64]` that the shell split made one again."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"(--input=)?[\w.]+\[[\w, ]*", joined[-1]) and not word.startswith("-"):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def parse_input(text: str) -> InputType:
    """A dtype and sizes, in any letter case and spacing, or the type of the array in a .npy file."""
    try:
        if text.strip().lower().endswith(".npy"):
            return _type_in_file(text.strip())
        found = re.fullmatch(_TYPE, text.strip(), re.IGNORECASE)
        if found is None or not found["dtype"]:
            raise ValueError(_EXAMPLES)
        return InputType(_shape(found["square"] or found["round"] or ""), _dtype(found["dtype"].lower()))
    except (ValueError, TypeError) as error:
        raise LazyTensorError(f"--input {text!r}: {error}") from None


def _type_in_file(path: str) -> InputType:
    try:
        with open(path, "rb") as file:  # NumPy reads as much header as is claimed before it objects
            if np.lib.format.read_magic(file) > (1, 0) and int.from_bytes(file.read(4), "little") >= 1 << 16:
                raise ValueError("its header is too long")
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise ValueError(error.strerror) from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"not a .npy file of numbers ({error})") from None
    return InputType(array.shape, supported(array.dtype))


def _dtype(name: str) -> DType:
    # The number counts bits, as in f32. NumPy's own codes count bytes, which would make i8 an int64.
    short = re.fullmatch(r"([a-z]+)(\d+)", name)
    spelled = _KINDS.get(short[1], short[1]) + short[2] if short else name
    if spelled not in np.sctypeDict:
        raise ValueError(f"there is no dtype {name!r}; {_EXAMPLES}")
    return supported(spelled)


def _shape(text: str) -> tuple[int | str, ...]:
    text = text.strip().removesuffix(",")
    if re.fullmatch(r"\d+(\s*x\s*\d+)+", text):
        text = text.replace("x", ",")
    return tuple(_size(word.strip()) for word in re.split(r"\s*,\s*|\s+", text)) if text else ()


def _size(word: str) -> int | str:
    if word.isidentifier():
        return word
    if not re.fullmatch(r"\d+(_\d+)*", word):
        raise ValueError(f"a size is a whole number or a name such as n, not {word!r}")
    return int(word)
