"""What the pretrained examples share: finding a model's files, reading text, and one-line errors."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np

import lazytensor as lt

EXTRA = {"huggingface_hub", "safetensors", "tokenizers", "PIL", "tqdm"}


class Mistake(Exception):
    """Something that the user can put right."""


def note(message):
    print(message, file=sys.stderr, flush=True)


def first_line(error):
    return getattr(error, "strerror", None) or str(error).strip().split("\n")[0] or type(error).__name__


def run(main):
    """Call an example's `main`. A mistake gets one line on standard error and exit status 2."""
    sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return main()
    except ModuleNotFoundError as error:
        if (package := str(error.name).split(".")[0]) not in EXTRA:
            raise
        note(f"error: {package} is not installed: in lazytensor's clone, run pip install '.[models]'")
    except Mistake as error:
        note(f"error: {error}")
    except BrokenPipeError:  # as under `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(2)


def positive(text):
    """A whole number above zero, for argparse."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def legible(typed):
    """Typed text, less the bytes that the terminal's encoding lacks, which tokenizers refuse."""
    return typed.encode(errors="replace").decode()


def read_text(path, encoding=None):
    """A file's text, or standard input's for `-`, with no byte-order mark and with Unix line ends."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
        found = encoding or json.detect_encoding(data)  # tells UTF-8, UTF-16 and UTF-32 apart, in any text
        try:
            text = data.decode(found)
        except UnicodeDecodeError:
            if encoding or found != "utf-8" or b"\0" in data:
                raise
            text = data.decode("cp1252")
            note(f"{path} is not UTF-8, so it is read as Windows-1252; if that is wrong, pass --encoding")
    except UnicodeError as error:
        raise Mistake(f"{path} is not text in {found}: name its encoding, as in --encoding cp1251") from error
    except (OSError, LookupError) as error:
        raise Mistake(f"cannot read {path}: {first_line(error)}") from error
    if "\0" in text:
        raise Mistake(f"{path} has NUL characters: save it as plain text, or name its --encoding")
    return re.sub("\r\n?", "\n", text.replace("\ufeff", ""))


class Fields(dict):
    """What a file holds by name. Asking for anything else is the file's fault."""

    def __init__(self, path, items=()):
        super().__init__(items)
        self.path = path

    def __missing__(self, name):
        raise Mistake(f"{self.path} has no {name!r}: it is not a model that this example runs")


class Source:
    """A model's files: in a folder, or under a name on the Hugging Face hub."""

    def __init__(self, name):
        self.name, folder = str(name), Path(name).expanduser()
        self.folder = folder if folder.is_dir() else None
        if not self.folder and (folder.exists() or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", self.name)):
            raise Mistake(f"{name} is not a folder: give --model the folder with config.json, or a hub name")

    def file(self, name, required=True):
        """Where a file is, downloaded if need be. None if the model lacks it and it is not required."""
        if self.folder:
            if (self.folder / name).is_file():
                return self.folder / name
            if required:
                raise Mistake(f"the folder {self.folder} has no {name}")
            return None

        from huggingface_hub import errors, hf_hub_download, logging, try_to_load_from_cache

        logging.set_verbosity_error()
        try:
            if isinstance(cached := try_to_load_from_cache(self.name, name), str):
                return Path(cached)
            if cached is None:
                note(f"Downloading {name} of {self.name}")
            elif not required:  # the cache knows that the model has no such file
                return None
            return Path(hf_hub_download(self.name, name))
        except Exception as error:  # the hub's client passes on those of its HTTP library too
            was_answered = not isinstance(error, errors.LocalEntryNotFoundError)
            if not required and was_answered and isinstance(error, errors.EntryNotFoundError):
                return None
            raise Mistake(
                f"cannot download {name} of {self.name} ({first_line(error.__cause__ or error)}): "
                "check the name and the connection, or give --model a folder"
            ) from error

    def json(self, name, required=True):
        path = self.file(name, required)
        try:
            return Fields(path, json.loads(path.read_bytes()) if path else {})
        except (OSError, ValueError, TypeError) as error:
            raise Mistake(f"cannot read {path}: {first_line(error)}") from error

    def config(self, model_type, **assumed):
        """config.json, which must be of this type and must not contradict what the example assumes."""
        config = self.json("config.json")
        for key, value in {"model_type": model_type, **assumed}.items():
            if (found := config[key] if key == "model_type" else config.get(key, value)) != value:
                raise Mistake(f"{self.name} has {key} {found!r}, and this example runs only {value!r}")
        return config

    def tokenizer(self):
        """One that neither pads nor truncates."""
        from tokenizers import Tokenizer

        described = self.json("tokenizer.json")
        try:
            tokenizer = Tokenizer.from_str(json.dumps({**described, "padding": None, "truncation": None}))
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from tokenizers 1.0
        except Exception as error:  # tokenizers raises nothing narrower
            raise Mistake(f"cannot read {described.path}: {first_line(error)}") from error

    def weights(self, prefix, unused):
        """Float32 constants by name, less `prefix`, but for those that match the pattern `unused`."""
        from safetensors import SafetensorError, safe_open

        note(f"Loading {self.name}")
        path = self.file("model.safetensors")

        def read(name):
            with safe_open(path, "numpy") as file:  # closing it gives its mapped pages back
                return file.get_tensor(name)

        try:
            with safe_open(path, "numpy") as file:
                sizes = {name: np.prod(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
            # A weight is briefly held twice, so the largest go first, while there is room.
            names = [name for name in sorted(sizes, key=sizes.get)[::-1] if not re.search(unused, name)]
            return Fields(
                path,
                {n.removeprefix(prefix): lt.constant(read(n).astype(np.float32, copy=False)) for n in names},
            )
        except (OSError, TypeError, SafetensorError) as error:
            raise Mistake(f"cannot read {path}: {first_line(error)}") from error
