"""``fusersym check``, as a user types it."""

import re
import shlex

import pytest

from fusersym.cli import main
from tests.foreign.support import KERNELS

TUNED = """
@triton.autotune([triton.Config({"B": 16}), triton.Config({"B": 64})], key=[])
@triton.jit
def zero(y, n, B: tl.constexpr):
    tl.store(y + tl.program_id(0) * B + tl.arange(0, B), 0)

def launch(y):
    zero[lambda meta: (triton.cdiv(y.numel(), meta["B"]),)](y, y.numel())
"""


def test_a_file_with_its_launch_needs_no_option(capsys):
    assert main(["check", str(KERNELS / "vector_add.cu")]) == 0
    assert re.search(
        r"11 +write c +256\*bx \+ tx +256\*bx \+ tx < n +4 sectors +proved", capsys.readouterr().out
    )


def test_each_message_names_the_option_that_comes_next(capsys):
    command = ["check", str(KERNELS / "transpose.cu")]
    steps = {
        "--name naive": "--name naive",
        '--grid "ceildiv(n, 256)" --block 256': '--grid "(N+31)/32, (M+31)/32" --block 32,8',
        "--buffer in=LENGTH --buffer out=LENGTH": "--buffer in,out=M*N",
    }
    for asked, given in steps.items():
        assert main(command) == 1
        assert asked in capsys.readouterr().err
        command += shlex.split(given)
    assert main(command) == 0
    assert main([*command, "--buffer", "out=M*N-1"]) == 1
    assert "out of bounds" in capsys.readouterr().out


def test_each_configuration_is_checked(capsys, tmp_path):
    (tmp_path / "zero.py").write_text(TUNED)
    command = ["check", str(tmp_path / "zero.py"), "--buffer", "y=n", "--fact"]
    assert main([*command, "n % 16 == 0"]) == 1
    assert "1 of 2 configurations are proved" in capsys.readouterr().out
    assert main([*command, "n % 64 == 0"]) == main([*command, "n % 16 == 0 and B == 16"]) == 0


@pytest.mark.parametrize("words", [["absent.cu"], [str(KERNELS)], ["x.cu", "--buffer", "x"]])
def test_a_mistake_is_a_message(words, capsys):
    assert main(["check", *words]) == 1
    assert capsys.readouterr().err.startswith("fusersym check: Cannot read")
