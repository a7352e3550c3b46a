"""Imports point one way, and only a model and a network take their locks."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import pytest

import kerceptron

SOURCE = Path(kerceptron.__file__).parent
FILES = sorted(path for path in SOURCE.rglob("*.py") if path != SOURCE / "__init__.py")
# A part may import itself, and the parts before it.
ORDER = [
    "_system",
    "_jit",
    "_core",
    "_description",
    "_checks",
    "_user_functions",
    "kernels",
    "features",
    "schedules",
    "updates",
    "losses",
    "_layers",
    "_storage",
    "_network",
    "_columns",
    "_model",
    "_estimators",
    "_onnx",
    "_cost",
    "plot",
    "river",
    "_dask",
    "dask",
    "_cli",
    "__main__",
]


def part_of(path):
    return path.relative_to(SOURCE).parts[0].removesuffix(".py")


def imported_parts(path):
    """Also inside functions, where an import could hide a cycle."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{each.name}" for each in node.names]
        else:
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("kerceptron."))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(SOURCE).as_posix())
def test_a_part_imports_only_the_parts_before_it(path):
    assert set(imported_parts(path)) <= set(ORDER[: ORDER.index(part_of(path)) + 1])


def test_only_the_owners_of_the_locks_take_them():
    taking = {path.name for path in FILES if re.search(r"locks\.lock\b", path.read_text("utf-8"))}
    assert "model.py" in taking
    assert {part_of(path) for path in FILES if path.name in taking - {"model.py"}} <= {
        "_network",
        "_system",
    }


# Their members with an underscore are for the library, and are hidden only from users.
DESCRIPTIONS = {"_description", "_layers", "features", "kernels", "losses", "schedules"}


def private_names(tree):
    """Those that a module defines, and those that it uses of other objects and modules."""
    defined, used = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            is_own = isinstance(node.value, ast.Name) and node.value.id in ("self", "cls")
            (defined if is_own else used).add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("kerceptron."):
            used.update(each.name for each in node.names)
    return [{name for name in names if re.match("_[^_]", name)} for names in (defined, used)]


def test_no_part_uses_the_private_members_of_another():
    owners, uses = collections.defaultdict(set), set()
    for path in FILES:
        defined, used = private_names(ast.parse(path.read_text("utf-8")))
        uses |= {(name, part_of(path)) for name in used}
        for name in defined:
            owners[name].add(part_of(path))
    assert ("_learner", "_estimators") in uses
    foreign = {(x, part) for x, part in uses if owners[x] and not owners[x] & {part, *DESCRIPTIONS}}
    assert {x for x, _ in foreign} <= {"_replace"}  # a named tuple's is public


def module_of(path):
    parts = path.relative_to(SOURCE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions, and those for type checkers, count too."""
    modules, graph = set(map(module_of, FILES)), {}
    for path in FILES:
        graph[module_of(path)] = imported = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{each.name}" for each in node.names)
                imported |= {name if name in modules else node.module for name in names} & modules
    assert sum(map(len, graph.values())) > len(graph)
    graphlib.TopologicalSorter(graph).prepare()  # it raises with the cycle
