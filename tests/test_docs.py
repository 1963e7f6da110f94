"""The examples in the manual run, and print what it shows.

A page's blocks share one namespace. A ``text`` block straight after one is its output. A page is
run if its first block starts with an import; the others show fragments, which need only parse.
"""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```)?", re.S | re.M)
EXAMPLES = {page.name: found for page in PAGES if (found := BLOCK.findall(page.read_text()))}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples(page, capsys):
    namespace = {}
    complete = EXAMPLES[page][0][0].startswith(("import ", "from "))
    for code, shown in EXAMPLES[page]:
        assert ast.parse(code).body
        if complete or shown:
            exec(compile(code, page, "exec"), namespace)
            printed = capsys.readouterr().out
            assert not shown or printed == shown
