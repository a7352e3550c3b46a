"""The manual is true: its code runs, its links resolve, and what it names exists."""

import importlib
import re
import shlex
import sys
import textwrap
import types
from pathlib import Path

import pytest

from kerceptron._cli.arguments import parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)")
RELEASED = sorted((ROOT / "tests" / "released_manual").glob("*.md"))


def name_of(page):
    return page.name


def blocks_of(page):
    return [block[2] for block in BLOCK.finditer(page.read_text("utf-8"))]


def run_blocks(page, tmp_path, monkeypatch):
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


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=name_of
)
def test_the_python_blocks_run(page, tmp_path, monkeypatch):
    run_blocks(page, tmp_path, monkeypatch)


@pytest.mark.parametrize("released", RELEASED, ids=name_of)
def test_the_examples_of_the_released_manual_still_run(released, tmp_path, monkeypatch):
    """A page's blocks build on each other, so if one has changed, all are run."""
    old = blocks_of(released)
    assert old
    today = [blocks_of(page) for page in PAGES if page.name == released.name]
    if not today or [block for block in today[0] if block in old] != old:
        run_blocks(released, tmp_path, monkeypatch)


def test_the_command_accepts_the_options_of_the_shell_examples():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    shell = "".join(re.findall(r"```(?:sh|dockerfile)\n(.*?)```", text, re.DOTALL))
    commands = re.findall(r"(?:^|\| |RUN )kerceptron ([^>\n]*)", shell, re.MULTILINE)
    assert commands
    for command in commands:
        parser().parse_args(shlex.split(command))


def without_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links(page):
    return LINK.findall(re.sub(r"`[^`]*`", "", without_blocks(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", without_blocks(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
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


@pytest.mark.parametrize("page", ["maths.md", "architecture.md"])
def test_the_functions_of_the_core_that_a_page_names_exist(page):
    files = [*ROOT.glob("src/kerceptron/_model/*.py"), *ROOT.glob("src/kerceptron/_core/*.py")]
    core = {each.stem: each.parent.name for each in files}
    spans = [span.partition(".") for span in code_spans(without_blocks(ROOT / "docs" / page))]
    named = [
        (module, name) for module, _, name in spans if module in core and name not in ("", "py")
    ]
    assert named
    for module, name in named:
        assert hasattr(importlib.import_module(f"kerceptron.{core[module]}.{module}"), name), (
            module,
            name,
        )


def test_the_architecture_names_all_that_is_imported_from_numbas_insides():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    imports = re.findall(r"^from numba\.(?:core|misc)\S* import (\([^)]*|.*)", source, re.MULTILINE)
    names = set(re.findall(r"\w+", " ".join(imports))) - {"NumbaError"}  # that one is documented
    spans = code_spans(without_blocks(ROOT / "docs" / "architecture.md"))
    assert names
    assert names - set(re.findall(r"\w+", " ".join(spans))) == set()
