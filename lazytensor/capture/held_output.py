"""What a trial prints, kept for its turn."""

from __future__ import annotations

import sys
import threading
from typing import Any, Self


class HeldOutput:
    """It stands for `sys.stdout` within its block. Other threads' text, and later text, passes through."""

    def __init__(self) -> None:
        self._stream, self._texts = sys.stdout, list[str]()
        self._thread: int | None = None

    def __enter__(self) -> Self:
        self._thread = threading.get_ident()
        sys.stdout = self._stream and self
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        self._thread = None
        if sys.stdout is self:
            sys.stdout = self._stream
        if failure:  # then no run makes this call
            self.release()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if threading.get_ident() != self._thread:
            return self._stream.write(text)
        self._texts.append(text)
        return len(text)

    def release(self) -> None:
        texts, self._texts = self._texts, []
        for text in texts:
            self._stream.write(text)
