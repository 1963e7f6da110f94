"""Every example in the manual runs, and prints what it shows. Every file that it names exists.

A page's ``python`` blocks share one namespace, and a ``text`` block straight after one is its
output. A ``py`` block is a part of the source.
"""

import doctest
import re
import runpy
import shlex
import shutil
import textwrap
from pathlib import Path
from unittest.mock import patch

import pytest

from fusersym.cli import main
from fusersym.frontend.ops.registry import FUNCTIONS

ROOT = Path(__file__).parent.parent
PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {path.name: path.read_text("utf-8") for path in PATHS}


def blocks(text, language):
    pattern = rf"^```{language}\n(.*?)^```\n(?:\s*^```text\n(.*?)^```)?"
    return re.findall(pattern, text, re.S | re.M)


def pages_with(language):
    return [page for page, text in PAGES.items() if blocks(text, language)]


@pytest.mark.parametrize("page", pages_with("python"))
def test_examples(page, capsys):
    """An example may register a function, but not one that exists, and not for later tests."""
    namespace, registered = {}, dict(FUNCTIONS)
    with patch.dict(FUNCTIONS):
        for code, shown in blocks(PAGES[page], "python"):
            exec(compile(code, page, "exec"), namespace)
            printed = capsys.readouterr().out
            assert not shown or printed == shown
        assert registered.items() <= FUNCTIONS.items()


def test_the_table_of_functions_is_current():
    page, with_table = PAGES["operations.md"], runpy.run_path(ROOT / "docs/table.py")["with_table"]
    assert with_table(page) == page, "Stale? Run python docs/table.py docs/operations.md."


@pytest.mark.parametrize("page", pages_with("pycon"))
def test_sessions(page):
    text = "\n".join(code for code, _ in blocks(PAGES[page], "pycon"))
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


def test_commands(tmp_path, monkeypatch):
    """The benchmarks and ``make`` take too long, and have tests of their own."""
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text("def bias_relu(x, b):\n    return (x + b).clip(0)")
    shutil.copy(ROOT / "tests/foreign/kernels/transpose.cu", tmp_path)
    shell = "".join(code for text in PAGES.values() for code, _ in blocks(text, "sh"))
    commands = re.findall(r"^python -m fusersym ((?!bench).*)", shell, re.M)
    assert len(commands) > 1
    assert not any(main(shlex.split(command)) for command in commands)


def test_excerpts_are_from_the_source():
    def flat(text):
        return " ".join(textwrap.dedent(text).split())

    source = flat("".join(path.read_text("utf-8") for path in ROOT.glob("fusersym/**/*.py")))
    excerpts = [flat(code) for text in PAGES.values() for code, _ in blocks(text, "py")]
    assert excerpts and not [code for code in excerpts if code not in source]


@pytest.mark.parametrize("path", PATHS, ids=PAGES)
def test_files_and_links_exist(path):
    text = re.sub(r"^```.*?^```", "", PAGES[path.name], flags=re.S | re.M)
    known = [
        f"/{x.relative_to(ROOT)}" for top in ("fusersym", "tests") for x in (ROOT / top).rglob("*")
    ]
    named = re.findall(r"`(\w[\w/]*(?:\.py|/))`", text)
    assert not [x for x in named if not any(y.endswith(f"/{x.rstrip('/')}") for y in known)]
    for target, _, anchor in (x.partition("#") for x in re.findall(r"\]\((?!http)(.*?)\)", text)):
        page = path.parent / target if target else path
        assert page.exists()
        titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        assert not anchor or anchor in slugs
