"""Scans, on either device. A step has at most one, whose results are its outputs."""

from dataclasses import dataclass, field
from math import prod

from fusersym.autoschedule.anchors import anchor
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import arrange, ceildiv, fresh_name, power_of_two, real_axes, tile
from fusersym.ir import Fusion, Scan, Tensor
from fusersym.schedule import Schedule
from fusersym.target import VECTOR_BYTES, WARP

THREADS = 256
#: The elements that a thread loads at once, if it has a long line to itself.
AHEAD = 32
#: A line no longer than this is left to one thread.
SHORT = 8
#: How many lines a core runs side by side, where they lie across memory.
WIDTH = 256


@dataclass(frozen=True)
class Scanning:
    """The ``threads`` of a line, the ``lanes`` of a vector, and the ``lines`` of a block.

    A thread that has a line to itself loads so many elements ``ahead``.
    """

    on_gpu: bool
    threads: int
    lanes: int
    lines: int
    ahead: int = 1
    reasons: Reasons = field(default_factory=dict, compare=False)


def scan_of(fusion: Fusion) -> Scan | None:
    return next((x for x in fusion.operations if isinstance(x, Scan)), None)


def parameters(fusion: Fusion, problem: Problem) -> Scanning:
    scan = scan_of(fusion)
    assert scan is not None
    shape = [problem.value(n) for n in scan.outputs[0].extents]
    length, is_inner = shape[scan.axis], prod(shape[scan.axis + 1 :]) == 1
    if not problem.target.is_gpu:
        why = "one line at a time runs along memory" if is_inner else "lines lie across memory"
        return Scanning(False, 1, 1, 1 if is_inner else WIDTH, reasons={"lines": why})
    if not is_inner or length <= SHORT:
        why = "a line is short" if is_inner else "neighbouring threads have neighbouring lines"
        reasons = {"threads": why, "ahead": "a long line needs many loads in flight"}
        return Scanning(True, 1, 1, THREADS // 4, AHEAD if length >= AHEAD else 1, reasons)
    widest = VECTOR_BYTES // max(y.itemsize for y in fusion.outputs)
    lanes = widest if prod(shape) == length else min(length & -length, widest)
    threads = min(power_of_two(ceildiv(length, lanes)), THREADS)
    threads = max(threads, WARP if prod(shape) == length else 2)
    reasons = {
        "threads": f"enough for a vector each to cover {length:,}; at most {THREADS}",
        "lanes": f"the widest vector, of up to {widest}, at which each line starts aligned",
        "lines": f"enough for a block to have {THREADS} threads",
    }
    return Scanning(True, threads, lanes, THREADS // threads, reasons=reasons)


def loops(fusion: Fusion, p: Scanning) -> Schedule:
    scan = scan_of(fusion)
    assert scan is not None
    s, result = Schedule(fusion), scan.outputs[0]
    # Threads go over their elements twice, or load them early, so they keep them in registers.
    kept: list[Tensor] = []
    for operand in scan.producers if p.threads * p.ahead > 1 else ():
        s = s.cache_after(operand, name := fresh_name(s, operand, "in"))
        kept.append(s.fusion[name])
    s, _ = anchor(s, kept, lambda site: None)
    others = [k for k in real_axes(result) if k != scan.axis]
    for tensor in (*kept, result):
        s = arrange(s, tensor, [others, [scan.axis]])
        last = result.ndim - max(len(others) - 1, 0) - 1
        parts = [(p.threads, "TIDx"), (p.ahead, "Unroll"), (p.lanes, "Vectorize")]
        s = tile(s, tensor, last, "Serial", parts)
        if others:
            kind = "TIDy" if p.threads > 1 else "TIDx" if p.on_gpu else "Serial"
            s = tile(s, tensor, last - 1, "BIDx", [(p.lines, kind)])
            s = s.reorder(tensor, {-2: -1}) if not p.on_gpu and p.lines > 1 else s
    return s.inline(position=len(s.extents(result)) - (p.ahead > 1) - (p.lanes > 1)) if kept else s
