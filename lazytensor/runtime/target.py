"""What the CPU offers to generated code, found without running a compiler."""

import functools
import importlib
import platform
from typing import NamedTuple

from lazytensor import settings, system

# The lines of /proc/cpuinfo that decide what `-march=native` means.
_MODEL_FIELDS = ("vendor_id", "cpu family", "model", "model name", "CPU implementer", "CPU part", "cpu")
_FEATURE_FIELDS = ("flags", "Features", "features", "isa")

_WITHOUT_AVX2 = ("x86-64", "x86-64-v2", "core2", "nehalem", "westmere", "sandybridge", "ivybridge")
_WITHOUT_AVX512 = ("x86-64-v3", "haswell", "broadwell", "skylake", "alderlake", "znver1", "znver2", "znver3")
_FEATURES_REMOVED_BY = {
    **{f"-march={name}": {"avx512f", "avx2", "fma"} for name in _WITHOUT_AVX2},
    **{f"-march={name}": {"avx512f"} for name in _WITHOUT_AVX512},
    "-mno-avx": {"avx512f", "avx2", "fma"},
    "-mno-avx2": {"avx512f", "avx2"},
    "-mno-avx512f": {"avx512f"},
    "-mno-fma": {"fma"},
}


class Target(NamedTuple):
    """What plans and kernels are shaped for. `cores` counts those available, however many threads run."""

    vector_bytes: int
    vector_registers: int
    has_fma: bool
    cores: int


class Processor(NamedTuple):
    """Enough about a CPU to tell whether code built for another one is right for it."""

    family: str  # "x86-64", "arm64", or what the system calls any other
    model: tuple[str, ...]
    features: tuple[str, ...]


def host() -> Target:
    """This machine, less any features that flags in `CC` take away."""
    return narrowed(processor(), settings.compiler_command())


@functools.lru_cache(maxsize=16)
def narrowed(cpu: Processor, flags: tuple[str, ...]) -> Target:
    """What is left of a CPU under these compiler flags."""
    cores = system.available_cpus()
    if cpu.family == "arm64":
        return Target(16, 32, True, cores)
    features = set(cpu.features)
    for flag in flags:
        features -= _FEATURES_REMOVED_BY.get(flag.replace("_", "-"), set())  # Zig spells it x86_64_v2
    if "avx512f" in features:
        return Target(64, 32, "fma" in features, cores)
    return Target(32 if "avx2" in features else 16, 16, "fma" in features, cores)


@functools.cache
def processor() -> Processor:
    """The CPU that this process runs on."""
    machine = platform.machine().lower()
    family = {"x86_64": "x86-64", "amd64": "x86-64", "aarch64": "arm64"}.get(machine, machine)
    fields = system.cpu_fields()
    model = tuple(fields[name] for name in _MODEL_FIELDS if name in fields)
    features = [feature for name in _FEATURE_FIELDS for feature in fields.get(name, "").split()]
    return Processor(family, model, tuple(sorted(features or _features_seen_by_numpy())))


def _features_seen_by_numpy() -> list[str]:
    """For systems without /proc, such as macOS and Windows."""
    present = getattr(importlib.import_module("numpy._core._multiarray_umath"), "__cpu_features__", {})
    return ["fma" if name == "FMA3" else name.lower() for name, found in present.items() if found]
