"""What must hold of an installed wheel. ``.ci/wheel`` runs this, with the checkout as argument."""

import importlib
import re
import shlex
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import numpy as np

import fusersym as fs


def advice(call: Callable[[], object]) -> list[str]:
    """The command that a call's error gives."""
    try:
        call()
    except fs.FusersymError as error:
        [command] = re.findall(r"(pip install .*?)\.?$", str(error))
        return shlex.split(command)
    raise AssertionError(f"{call} needed no extra.")


checkout = Path(sys.argv[1])
sources = (path for path in (checkout / "fusersym").rglob("*") if path.is_file())
wanted = {str(path.relative_to(checkout)) for path in sources if path.suffix != ".pyc"}
shipped = {str(path) for path in metadata.files("fusersym") or () if path.suffix != ".pyc"}
shipped = {path for path in shipped if not path.startswith(("fusersym-", ".."))}
assert "fusersym/py.typed" in shipped
assert shipped == wanted, shipped ^ wanted
assert Path(fs.__file__).is_relative_to(sys.prefix)

assert "torch" not in sys.modules

x = fs.tensor("x", (fs.sizes("N"),), np.float32)
y = x.copy()
kernel = fs.lower(fs.Schedule(fs.Fusion([x], [y])).split(y, 0, 4))
assert kernel.verify().ok and kernel.with_guard(y, True).verify().counterexample

# The other extras are large, so only the solver is fetched. The proof of this guard needs it.
for call in (kernel.ptx, lambda: fs.explore(str, object=[1])):
    print(advice(call))
squares = kernel.with_guard(y, f"({kernel.index(y)}) * ({kernel.index(y)}) < N * N")
[command] = set(re.findall(r"pip install .*", str(squares.verify())))
subprocess.run(shlex.split(command), check=True)
importlib.invalidate_caches()
assert squares.verify().ok
print("The wheel works.")
