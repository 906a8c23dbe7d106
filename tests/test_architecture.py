"""Imports run one way, and the checker stands apart from everything that searches or prints."""

import ast

import pytest
from kit import ROOT

STAGES = [
    "errors",
    "output",
    "layout",
    "precision",
    "allocator",
    "problem",
    "algebra",
    "methods",
    "model",
    "conditions",
    "checker",
    "results",
    "provers",
    "migration",
    "search",
    "api",
    "pytorch",
    "derivation",
    "simulation",
    "sweeps",
    "report",
    "cli",
]
TRUSTED = ("algebra", "methods", "model", "conditions", "checker")
# A record displays itself through the report code, loaded only when it is shown.
# Migrations too are loaded late, when a certificate is read.
LATE_LOADERS = ("__str__", "_repr_markdown_", "_current", "_with_current_region")
SOURCES = [path for path in (ROOT / "certify").rglob("*.py") if path.parent.name != "certify" or path.stem[0] != "_"]


def stage_of(path):
    return path.relative_to(ROOT / "certify").parts[0].removesuffix(".py")


def imports(path):
    """Each module imported, with the name of the function that does so, if any."""
    tree = ast.parse(path.read_text())
    owner = {
        child: node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) for child in ast.walk(node)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, owner.get(node)) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((f"{node.module}.{alias.name}", owner.get(node)) for alias in node.names)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_imports_run_one_way(path):
    stage = stage_of(path)
    for module, function in imports(path):
        top, second, *_ = [*module.split("."), ""]
        if top == "certify" and second in STAGES and function not in LATE_LOADERS:
            assert STAGES.index(second) <= STAGES.index(stage), f"{path.name} imports {module}"
        if stage in TRUSTED:
            assert top not in ("cvxpy", "scs", "clarabel", "sympy") and not module.startswith("scipy.optimize")


def test_only_the_command_line_prints_and_nothing_runs_text():
    for path in SOURCES:
        calls = [node.func for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
        names = {getattr(call, "id", getattr(call, "attr", "")) for call in calls}
        assert not names & {"eval", "exec", "parse_expr", "lambdify"}, path
        assert stage_of(path) == "cli" or not names & {"print", "echo"}, path
