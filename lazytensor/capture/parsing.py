"""Parsing Python from any thread."""

import ast
import threading
from typing import Any

# CPython 3.11 keeps one depth counter for all threads that build syntax trees, and fails if they overlap.
_one_at_a_time = threading.RLock()


def parse(text: str, file: str = "<unknown>", mode: str = "exec") -> Any:
    with _one_at_a_time:
        return ast.parse(text, file, mode)
