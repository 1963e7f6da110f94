import pytest

from fusersym.cli import main

SOURCE = """
import numpy as np
import fusersym as fs

def scaled(x, b, factor):
    return factor * x + b

@fs.fuse
def totals(x):
    return x.sum(0), x.sum(1)

if __name__ == "__main__":
    raise SystemExit("run as a script")
"""


@pytest.fixture
def explain(tmp_path, capsys):
    (tmp_path / "model.py").write_text(SOURCE)

    def command(function, *words):
        status = main(["explain", f"{tmp_path / 'model.py'}:{function}", *words])
        return status, "".join(capsys.readouterr())

    return command


def test_each_input_and_output_is_explained(explain):
    status, text = explain("scaled", "float16[64,96]", "float16[96]", "0.5")
    assert status == 0 and "x: float16[" in text and "Scheduler's choices" in text
    assert "Vector width of x: 8" in text and "Index of b" in text and "Guard of b" in text


def test_options(explain):
    _, text = explain("scaled", "64x97", "[97]", "2", "--scheduler=classic", "--tensor=b")
    assert "break_point" in text and "Tensor b" in text and "Tensor x" not in text
    _, text = explain("totals", "64x96", "--brief", "--device=cpu")
    assert "Kernel 2 of 2" in text and "Index of" not in text
    assert "no kernel runs" in explain("scaled", "0x4", "[4]", "2")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing"], "no function called 'missing'"),
        (["totals", "flot32[4,4]"], "Cannot read 'flot32[4,4]'"),
        (["totals", "4x4", "--tensor=q"], "No kernel has a tensor 'q'"),
        (["scaled", "4x4"], "argument"),
    ],
)
def test_mistakes(explain, words, message):
    status, text = explain(*words)
    assert status == 1 and message in text


def test_a_missing_file(capsys):
    assert main(["explain", "nowhere.py:f"]) == 1
    assert "Name a file and a function" in capsys.readouterr().err
