"""The `lazytensor` command."""

import argparse
import os
import sys
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from lazytensor.cli import doctor, targets
from lazytensor.cli.inputs import parse_input, rejoined
from lazytensor.errors import LazyTensorError, user_line
from lazytensor.graph.dot import draw
from lazytensor.programs.pictures import as_program, phase_dot
from lazytensor.runtime import cache
from lazytensor.version import VERSION

_MISTAKE = 2
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A mistake gets one line on standard error, and status 2."""
    try:
        options = _parser().parse_args(rejoined(sys.argv[1:] if arguments is None else arguments))
        options.command(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has what it wanted, as with `| head`. Python would flush, and fail, again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        print(f"lazytensor: {_one_line(error)}", file=sys.stderr)
        return _MISTAKE
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LazyTensorError(f"{message} (see `{self.prog} --help`)")


def _parser() -> _Parser:
    parser = _Parser(prog="lazytensor", description="Look at what lazytensor makes of a computation.")
    parser.add_argument("--version", action="version", version=f"lazytensor {VERSION}")
    commands = parser.add_subparsers(required=True)

    target = _Parser(add_help=False)
    target.add_argument(
        "target",
        metavar="TARGET",
        help="file.py:name or module:name of a Tensor, Graph, Program or function, or a saved .lt file",
    )
    target.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="TYPE",
        help="once for each argument of a function: float32[8,64], f32[n,64], float64[] or a .npy file",
    )
    target.add_argument("--trusted", action="store_true", help="accept a .lt file that holds a custom op's C")

    dot = commands.add_parser("dot", parents=[target], help="draw the graph")
    dot.add_argument(
        "--stage",
        type=lambda text: text.lower().replace("optimised", "optimized"),
        choices=["traced", "optimized", "fused"],
        default="traced",
        help="as recorded (the default), after the passes, or with a box around each kernel",
    )
    dot.add_argument("-o", "--output", metavar="FILE", help="a .dot, .svg or .png file (default: print DOT)")
    dot.set_defaults(command=_dot)

    explain = commands.add_parser(
        "explain", parents=[target], help="say what fused, and why the rest did not"
    )
    explain.add_argument("--source", action="store_true", help="also print each kernel's C")
    explain.set_defaults(command=_explain)

    export = commands.add_parser("export", parents=[target], help="write portable C: NAME.c and NAME.h")
    export.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to write them to")
    export.add_argument("--name", default="model", help="the C function's name (default: model)")
    export.add_argument(
        "--size", action="append", default=[], type=_size, metavar="NAME=N", help="the value of a named size"
    )
    export.set_defaults(command=_export)

    kernel_cache = commands.add_parser("cache", help="describe or empty the kernel cache")
    kernel_cache.add_argument("action", choices=["info", "clear"])
    kernel_cache.set_defaults(command=_cache)

    commands.add_parser("doctor", help="check the compiler, cache and settings").set_defaults(command=_doctor)
    return parser


def _target(options: argparse.Namespace) -> targets.Inspectable:
    return targets.load(options.target, list(map(parse_input, options.input)), options.trusted)


def _dot(options: argparse.Namespace) -> None:
    to_file = options.output not in (None, "-")
    format = Path(options.output).suffix[1:].lower() if to_file else "dot"
    if format not in ("dot", "gv", "svg", "png"):
        raise LazyTensorError(f"-o takes a .dot, .svg or .png file, not {options.output!r}")
    text = phase_dot(_target(options), options.stage)
    if not to_file:
        # As character references, names mean the same whatever the terminal's encoding.
        sys.stdout.write(text.encode("ascii", "xmlcharrefreplace").decode())
        return
    contents = draw(text, format) if format in ("svg", "png") else text.encode()
    try:
        Path(options.output).write_bytes(contents)
    except OSError as error:
        raise LazyTensorError(f"cannot write {options.output!r}: {error.strerror}") from None


def _explain(options: argparse.Namespace) -> None:
    program = as_program(_target(options))
    sources = (
        [f"/* {kernel.name} */\n{kernel.source}" for kernel in program.kernels] if options.source else []
    )
    print(program.explain(), *sources, sep="\n\n")


def _size(text: str) -> tuple[str, int]:
    name, _, size = map(str.strip, text.partition("="))
    if not (name and size.isdecimal()):
        raise argparse.ArgumentTypeError(f"write it as n=8, not {text!r}")
    return name, int(size)


def _export(options: argparse.Namespace) -> None:
    as_program(_target(options)).export_c(options.output, options.name, dict(options.size))
    print(*[Path(options.output, f"{options.name}.{suffix}") for suffix in "ch"], sep="\n")


def _cache(options: argparse.Namespace) -> None:
    if options.action == "info":
        _print_table(doctor.cache_facts())
        return
    before = cache.info()
    cache.clear()
    print(f"Removed {before.entries - cache.info().entries} entries from {before.directory}")


def _doctor(_: argparse.Namespace) -> None:
    findings = list(doctor.examine())
    _print_table((topic, text if isinstance(text, str) else f"FAULT: {text}") for topic, text in findings)
    for _topic, finding in findings:
        if isinstance(finding, LazyTensorError):
            raise finding


def _print_table(rows: Iterable[tuple[str, str]]) -> None:
    for topic, text in rows:
        print(f"{topic + ':':<13}{text}")


def _one_line(error: Exception) -> str:
    """The error's message, after its type and the user's line unless it is ours and says those itself."""
    message = " ".join(str(error).split())
    launcher = f"{user_line()}: "  # what our errors name when no line of the user's is running
    if isinstance(error, LazyTensorError) or message.startswith(launcher):
        return message.replace(launcher, "")
    message = f"{type(error).__name__}: {message}".removesuffix(": ")
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        file = frame.f_code.co_filename
        if package not in ("lazytensor", "numpy", *sys.stdlib_module_names) and not file.startswith("<"):
            place = f"{os.path.basename(file)}:{line}: "
            return place + message.replace(place, "", 1)
    return message
