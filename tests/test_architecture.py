"""Imports follow the arrows in docs/architecture.md."""

import ast
import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOR_ALL = {"exceptions", "compiling", "keys"}


def allowed_imports():
    """From the page's table, whose rows are a package, its job, and what it may import."""
    allowed = {}
    for name, cell in re.findall(r"(?m)^\| `(\w+)/` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text("utf-8")):
        named = set(allowed) if "above" in cell else set(re.findall(r"`(\w+)`", cell))
        assert named <= set(allowed), f"{name} may import only packages above it, so that there is no cycle"
        allowed[name] = named
    return allowed


def imported(source, package):
    """Our top-level names that a module imports, or reaches as `gnssjax.NAME`, at any depth."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute):
            names.append(ast.unparse(node))
    ours = {name.split(".")[1] for name in names if name.startswith("gnssjax.")}
    return {"workflows" if name == "load" else name for name in ours}


def test_every_way_of_importing_is_seen():
    source = "import gnssjax.cli\nfrom gnssjax import io\ndef f():\n from ..report import x\n gnssjax.load(1)"
    assert imported(source, "gnssjax.gnss") == {"cli", "io", "report", "workflows"}


@pytest.mark.parametrize("package", sorted(path.parent.name for path in ROOT.glob("gnssjax/*/__init__.py")))
def test_imports_follow_the_arrows(package):
    allowed = allowed_imports()[package] | FOR_ALL | {package}
    for path in (ROOT / "gnssjax" / package).rglob("*.py*"):
        if path.suffix != ".pyc":
            found = imported(path.read_text("utf-8"), ".".join(path.parent.relative_to(ROOT).parts))
            assert found <= allowed, f"{path} imports {found - allowed}"
