"""The manual is true: its code runs, its links resolve, and its names and signatures exist."""

import importlib
import inspect
import pkgutil
import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

import kerceptron

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)")
SUBMODULES = [
    each.name for each in pkgutil.iter_modules(kerceptron.__path__) if each.name[0] != "_"
]


def name_of(page):
    return page.name


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=name_of
)
def test_the_python_blocks_run(page, tmp_path, monkeypatch):
    """In order, in one namespace, in an empty folder."""
    module = types.ModuleType("documentation_page")  # importable, so that its functions pickle
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        lines_above = "\n" * text.count("\n", 0, block.start(2))  # tracebacks show the page's lines
        exec(compile(lines_above + textwrap.dedent(block[2]), page, "exec"), vars(module))


def without_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links(page):
    return LINK.findall(re.sub(r"`[^`]*`", "", without_blocks(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", without_blocks(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_pictures_lead_to_files_and_headings(page):
    broken = []
    for path, anchor in links(page):
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append((path, anchor))
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {ROOT / path for path, _ in links(PAGES[0])}


def code_spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]*)`", text)]


def call_of(name, function):
    """As the reference writes it: with defaults, but without annotations or `self`."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return name + str(inspect.Signature(bare)).replace("'", '"')


def entries(name, value):
    """What the reference must hold for a public name: itself, and the members that we define."""
    if name.endswith("Classifier") or name in ("Kernel", "FeatureMap"):
        yield name  # a classifier is described by what it adds to its regressor
    else:
        yield call_of(name, value)
    for owner in getattr(value, "__mro__", ()):
        for member, definition in vars(owner).items():
            if not owner.__module__.startswith("kerceptron") or re.match(
                r"_|set_.*_request", member
            ):
                continue
            if inspect.isfunction(definition):
                yield call_of(member, definition)
            elif isinstance(definition, property):
                yield member


@pytest.mark.parametrize("name", ["kerceptron", *(f"kerceptron.{each}" for each in SUBMODULES)])
def test_the_reference_has_every_public_name_with_its_signature(name):
    module, page = importlib.import_module(name), without_blocks(ROOT / "docs" / "api.md")
    section = page.split(f"\n## {name}\n")[1].split("\n## ")[0]
    public = [each for each in module.__all__ if each not in SUBMODULES]
    wanted = {entry for each in public for entry in entries(each, getattr(module, each))}
    assert sorted(wanted - set(code_spans(section))) == []


@pytest.mark.parametrize("page", ["maths.md", "architecture.md"])
def test_the_functions_of_the_core_that_a_page_names_exist(page):
    core = {each.stem for each in (ROOT / "src" / "kerceptron" / "_core").glob("*.py")}
    spans = [span.partition(".") for span in code_spans(without_blocks(ROOT / "docs" / page))]
    named = [
        (module, name) for module, _, name in spans if module in core and name not in ("", "py")
    ]
    assert named
    for module, name in named:
        assert hasattr(importlib.import_module(f"kerceptron._core.{module}"), name), (module, name)
