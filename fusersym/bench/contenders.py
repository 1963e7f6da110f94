"""The ways to run a formula on torch tensors: ours, and those of the peers."""

import functools
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

from fusersym.bench.formulas import translated
from fusersym.bench.peers.nvfuser_numpy import nvfused
from fusersym.bench.results import progress
from fusersym.errors import FusersymError
from fusersym.fused import fuse
from fusersym.tuning import tune

Formula = Callable[..., Any]

OURS, CLASSIC, TUNED = "fusersym", "fusersym classic", "fusersym tuned"
TUNING_SECONDS = 15

#: The peers on the GPU: the name on the command line, the heading, and the module that it needs.
PEERS = {
    "eager": ("torch eager", "torch"),
    "static": ("torch.compile static", "torch"),
    "dynamic": ("torch.compile dynamic", "torch"),
    "nvfuser": ("nvFuser", "nvfuser"),
}
EAGER, STATIC, DYNAMIC, NVFUSER = (heading for heading, _ in PEERS.values())
#: Torch's own kernel for a formula where it has one, and otherwise eager.
LIBRARY = "torch library"


def installed(peers: Iterable[str]) -> list[str]:
    """The headings of those peers that can run here."""
    return [heading for heading, module in (PEERS[p] for p in peers if p in PEERS) if has(module)]


def has(module: str) -> bool:
    return find_spec(module) is not None


def require_torch(device: str) -> None:
    if not has("torch"):
        raise FusersymError("This suite makes and checks its data with torch: pip install torch")
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise FusersymError("This suite needs a GPU that torch can use. Try the cpu suite.")


def build(contender: str, formula: Formula) -> Formula:
    if contender in (OURS, CLASSIC):
        return _fused(formula, "auto" if contender == OURS else "classic")
    if contender == TUNED:
        return _Tuned(formula)
    if contender == NVFUSER:
        return nvfused(formula)
    import torch

    from fusersym.bench.peers import torch_library, torch_numpy

    eager = translated(formula, torch_numpy)
    if contender == EAGER:
        return eager
    if contender == LIBRARY:
        return torch_library.KERNELS.get(formula, eager)
    torch.compiler.reset()  # or one mode would find the other's code, and run that
    return torch.compile(eager, dynamic=contender == DYNAMIC, fullgraph=True)


@functools.cache
def _fused(formula: Formula, scheduler: str) -> Formula:
    """One for all shapes, as a user would have."""
    return fuse(formula, scheduler=scheduler)


class _Tuned:
    """Tunes the formula on the arguments of its first call."""

    def __init__(self, formula: Formula) -> None:
        self._formula, self._best = formula, list[Formula]()

    def __call__(self, *inputs: Any) -> Any:
        if not self._best:
            tuning = tune(self._formula, *inputs, seconds=TUNING_SECONDS)
            progress(f"The best of {len(tuning.rows)} candidates: {tuning.rows[0].label}")
            self._best.append(tuning.best)
        return self._best[0](*inputs)
