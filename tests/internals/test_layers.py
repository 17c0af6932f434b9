"""The package's structure: layers in the manual's order, no cycle, and classes that are whole."""

import ast
import collections
import graphlib
import importlib.util
import re
from pathlib import Path

import pytest

from fwdgrad.definitions import ON_DEMAND

ROOT = Path(__file__).parents[2]
SECTION = (ROOT / "docs" / "architecture.md").read_text().split("## Layers")[1].split("\n#")[0]
LAYERS = [
    path.removesuffix(".py").strip("/").replace("/", ".")
    for path in re.findall(r"^\| `(.+?)` \|", SECTION, re.MULTILINE)
]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("fwdgrad/**/*.py")
}
TREES = {module: ast.parse(path.read_text()) for module, path in FILES.items()}


def layer_of(module):
    parts = module.split(".")[1:3]
    return ".".join(parts) if ".".join(parts) in LAYERS else parts[0]


def imported_by(tree, package):
    """Our modules that the code imports anywhere: also inside a function, and by a string."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
            names = [name if name in FILES else base for name in names]
        elif isinstance(node, ast.Call) and re.search("import_", ast.unparse(node.func)):
            text = ast.unparse(node.args[0]) if node.args else ""
            assert not re.match(r"f?'\.|f'(fwdgrad|{__)", text), f"Which module is {text}?"
            names = re.findall(r"^'([\w.]+)'$", text)
        else:
            continue
        yield from (name for name in names if name in FILES)


IMPORTS = {
    module: set(imported_by(TREES[module], module if path.stem == "__init__" else parent))
    for module, path in FILES.items()
    for parent in [module.rpartition(".")[0]]
}


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    from ..jit import record",
        "def f():\n    import fwdgrad.jit.record",
        "def f():\n    importlib.import_module('fwdgrad.jit.record')",
        "__import__('fwdgrad.jit.record')",
    ],
)
def test_hidden_imports_are_found(source):
    assert list(imported_by(ast.parse(source), "fwdgrad.numpy")) == ["fwdgrad.jit.record"]


def test_no_layer_imports_a_later_one():
    modules = FILES.keys() - {"fwdgrad"}
    assert {layer_of(module) for module in modules} == set(LAYERS), "Update the manual's list."
    rank = {module: LAYERS.index(layer_of(module)) for module in modules} | {"fwdgrad": len(LAYERS)}
    assert "fwdgrad.tracer" in IMPORTS["fwdgrad.core"]
    assert [(a, b) for a in modules for b in IMPORTS[a] if rank[a] < rank[b]] == []


def test_no_modules_import_each_other():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())  # raises with the cycle
    assert len(order) == len(FILES)


def test_what_is_loaded_on_demand_exists():
    assert set(ON_DEMAND.values()) <= FILES.keys()


def classes_in(tree):
    return [node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


def test_no_two_classes_share_a_name():
    counts = collections.Counter(name for tree in TREES.values() for name in classes_in(tree))
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_class_is_given_members_from_outside():
    classes = "|".join(name for tree in TREES.values() for name in classes_in(tree))
    pattern = re.compile(rf"setattr\(({classes}),|^ *({classes})\.\w+ = ", re.MULTILINE)
    assert [module for module, path in FILES.items() if pattern.search(path.read_text())] == []


def test_few_files_ask_whether_an_array_is_on_the_gpu():
    """Apart from the compiler, which makes another program for it."""
    asking = {
        module.removeprefix("fwdgrad.")
        for module, path in FILES.items()
        if re.search(r"\bDEVICE_TYPES\b|\bon_device\(", path.read_text())
    }
    assert {module for module in asking if not module.startswith("jit.")} == {
        "numpy.devices",
        "numpy.arrays",
        "numpy.kernels.elementwise",
        "numpy.kernels.fusing",
        "numpy.kernels.gpu",
        "numpy.rules.cupy_gaps",
        "scipy.rules.special.cupy_gaps",
        "library.cupy_functions",
    }
