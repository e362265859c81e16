"""Imports run one way: down the table in WORKSPACE.md."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import rcrnn_jax

PACKAGE = Path(rcrnn_jax.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if not (path.parent == PACKAGE and path.stem.startswith("__"))
}


def imported_by(path, nested=True):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for node in ast.walk(tree) if nested else tree.body:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rcrnn_jax"):
            for name in node.names:
                parts = [*node.module.split(".")[1:], name.name]
                yield ".".join(parts if ".".join(parts) in MODULES else parts[:-1])


def test_no_layer_imports_from_a_higher_one():
    table = (PACKAGE.parent / "WORKSPACE.md").read_text(encoding="utf-8").split("## What lives where")[1]
    rows = re.findall(r"^\| (.*?) \|", table.split("\n## ")[0], re.MULTILINE)
    order = [name for row in rows for name in re.findall(r"`(?:rcrnn_jax/)?(\w+)(?:/|\.py)`", row)]
    for module, path in MODULES.items():
        for other in filter(None, imported_by(path)):
            assert order.index(other.split(".")[0]) >= order.index(module.split(".")[0]), (module, other)


def test_no_modules_import_each_other():
    graph = {module: set(imported_by(path, nested=False)) - {module} for module, path in MODULES.items()}
    assert set(MODULES) <= set(TopologicalSorter(graph).static_order())


def test_tagging_imports_nothing_of_training(workdir):
    code = f"import sys, rcrnn_jax; rcrnn_jax.load({str(workdir)!r}).predict(['a']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "rcrnn_jax.models.scoring" in loaded
    assert not re.findall(r"rcrnn_jax\.training|orbax|optax", loaded)
