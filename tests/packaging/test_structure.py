"""The rules of docs/architecture.md that the layers in pyproject.toml cannot express."""

import ast
from pathlib import Path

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
