"""The rules of docs/architecture.md that the layers in pyproject.toml cannot express."""

import ast
import re
from pathlib import Path

import networkx as nx

import lazytensor as lt

ROOT = Path(lt.__file__).parent
SOURCES = {path: ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def test_only_the_tensor_folder_touches_a_tensors_private_fields():
    private = {name for name in dir(lt.Tensor) if name.startswith("_") and not name.endswith("__")}
    touches = [
        f"{path.relative_to(ROOT)}:{node.lineno}: {node.attr}"
        for path, source in SOURCES.items()
        if path.parent != ROOT / "tensor"
        for node in ast.walk(source)
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"
    ]
    assert "_node" in private and not touches


def module_at(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def test_no_two_files_import_each_other_even_late_or_for_types():
    imports, modules = nx.DiGraph(), set(map(module_at, SOURCES))
    for path, source in SOURCES.items():
        for node in ast.walk(source):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                for alias in node.names:
                    name = alias.name if isinstance(node, ast.Import) else f"{node.module}.{alias.name}"
                    imports.add_edge(module_at(path), name if name in modules else name.rpartition(".")[0])
    assert imports.has_edge("lazytensor.tensor.tensor", "lazytensor.tensor.scopes")
    assert [sorted(files) for files in nx.strongly_connected_components(imports) if len(files) > 1] == []


def test_only_one_module_uses_what_some_system_lacks():
    lacking = (
        r"os\.(sysconf|confstr|statvfs|fork|register_at_fork|gete?uid|fch\w+|sched_\w+)"
        r"|os\.(RTLD_\w+|O_NO\w+|O_DIRECTORY)"
        r"|mmap\.(MAP|MADV)_\w+|(fcntl|resource)\.\w+|sys\.platform"
        r"|ffi\.callback"  # it needs memory that is both writable and executable
    )
    users = {
        path.relative_to(ROOT).as_posix()
        for path, source in SOURCES.items()
        for node in ast.walk(source)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
        if re.fullmatch(lacking, f"{node.value.id}.{node.attr}")
    }
    assert users == {"system.py"}
