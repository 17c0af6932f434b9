"""At module level, each layer imports only from those before it, in the order the manual gives."""

import ast
import importlib.util
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = """errors containers tracer vspace core wrappers checked threads memory user_code blame numpy
    numpy.rules linear mutable rewriting library dropin including operators scipy cupy jit teaching
    extend test_util""".split()


def layer_of(module):
    parts = module.split(".")[1:3]
    return ".".join(parts) if ".".join(parts) in LAYERS else parts[0]


def imported(node, package):
    """The names that running this code imports, leaving out the bodies of its functions."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield from (f"{base}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.FunctionDef):
        for child in ast.iter_child_nodes(node):
            yield from imported(child, package)


def test_no_layer_imports_a_later_one():
    edges = set()
    for path in set(ROOT.glob("fwdgrad/**/*.py")) - {ROOT / "fwdgrad" / "__init__.py"}:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        assert layer_of(module) in LAYERS, f"Give {module} a place in LAYERS and in the manual."
        names = imported(ast.parse(path.read_text()), module.rpartition(".")[0])
        edges |= {(module, name) for name in names if name.startswith("fwdgrad.")}
    assert ("fwdgrad.core", "fwdgrad.tracer.Box") in edges
    rank = {layer: i for i, layer in enumerate(LAYERS)}
    assert [(a, b) for a, b in edges if rank[layer_of(a)] < rank[layer_of(b)]] == []


def test_the_manual_lists_the_layers_in_order():
    section = (ROOT / "docs" / "architecture.md").read_text().split("## Layers")[1].split("\n#")[0]
    paths = re.findall(r"^\| `(.+?)` \|", section, re.MULTILINE)
    assert [path.removesuffix(".py").strip("/").replace("/", ".") for path in paths] == LAYERS
