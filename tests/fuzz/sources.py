"""Random CUDA and Triton kernels, whose accesses as read must be those of a real execution.

A C++ compiler runs the CUDA text, thread by thread, with a ``float`` that logs each load and
store. Python runs the Triton text, with NumPy for its blocks. An access that the reader takes for
certain must happen, and one that happens must be listed, unless its buffer is said to have a gap.
"""

import random
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import fusersym as fs
from fusersym.foreign.following.records import Need
from fusersym.kernel_ir import Access, Barrier, statements
from tests.fuzz import cuda_sources, triton_sources

SIZES = [(1, 0), (2, -3), (5, 2), (13, 7)]
"""Of ``n``, which is at least 1, and of ``m``, which may be any integer."""


@dataclass(frozen=True)
class Kernel:
    language: str
    lines: tuple[str, ...]
    events: object = None
    """Those of the real execution at each of the sizes, if it has been made."""

    @property
    def writer(self):
        return cuda_sources if self.language == "cuda" else triton_sources

    @property
    def text(self):
        return self.writer.text(self.lines)

    def check(self):
        buffers = dict.fromkeys("ab", "n")
        built = fs.read_kernel(self.text, "k", buffers=buffers, **self.writer.LAUNCH)._built
        gaps = [gap for gap in built.gaps if not gap.is_harmless]
        spoilt = {x.name for gap in gaps for x in gap.memories or ()}
        if any(gap.memories is None for gap in gaps):
            return Counter(["sources", "not understood"])
        for (n, m), real in zip(SIZES, self.events or executed([self])[0], strict=True):
            sizes = {x.source: {"n": n, "m": m}[x.source.name] for x in built.sizes}
            if real is None or overflows(built, sizes):
                continue
            real = Counter(x for x in real if x[0] not in spoilt)
            certain, possible = listed(built, sizes, spoilt)
            assert not certain - real, f"With n={n}, m={m}, these never happen: {certain - real}"
            unlisted = {x for x in real - certain if x not in possible}
            assert not unlisted, f"With n={n}, m={m}, these are not listed: {unlisted}"
        return Counter(["sources", "not understood" if gaps else "right"])

    def smaller(self):
        for k, line in enumerate(self.lines):
            if not line.startswith(("int ", "unsigned ", "float* ", "v")):
                yield replace(self, lines=self.lines[:k] + self.lines[k + 1 :], events=None)

    def __str__(self):
        return self.text


def overflows(built, sizes):
    for path, event in built.followed.records:
        if isinstance(event, Need):
            space, condition = built.goal(path, event.condition)
            if not space.at(sizes)[condition].all():
                return True
    return False


def listed(built, sizes, spoilt):
    """The events that the reader is sure of, and those that it allows."""
    certain, possible = Counter(), set()
    for statement, space in statements(built.program):
        if isinstance(statement, Barrier):
            kind, index, width = ("barrier", False), built.program.hardware[0] * 0, 1
        elif isinstance(statement, Access) and statement.buffer.name in {*"ab"} - spoilt:
            kind = statement.buffer.name, statement.kind == "write"
            index, width = statement.index, statement.width
        else:
            continue
        rows = space.at(sizes)
        columns = [rows[x] for x in (index, *built.program.hardware[::3])]
        events = [
            (*kind, offset + lane, block, thread)
            for offset, block, thread in np.array(columns).T.tolist()
            for lane in range(width)
        ]
        (certain if space.is_certain else possible).update(events)
    return certain, possible


def executed(kernels):
    """For each kernel and each of the sizes, its events, or None if it ran for too long."""
    if kernels[0].language == "triton":
        return [[triton_sources.run(x.text, n, m) for n, m in SIZES] for x in kernels]
    with tempfile.TemporaryDirectory() as folder:
        program, source = (
            Path(folder) / "program",
            cuda_sources.program([x.text for x in kernels], SIZES),
        )
        flags = "-std=c++17 -w -fwrapv -xc++ -"
        subprocess.run(["g++", *flags.split(), "-o", program], input=source.encode(), check=True)
        output = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    runs = [
        None
        if "endless" in run
        else [
            (name, write == "1", *map(int, rest))
            for name, write, *rest in map(str.split, run.splitlines())
        ]
        for run in output.split("end of run\n")[:-1]
    ]
    return [runs[k : k + len(SIZES)] for k in range(0, len(runs), len(SIZES))]


def draw(seed):
    rng, drawn = random.Random(f"sources {seed}"), []
    for language, count in (("cuda", 14), ("triton", 6)):
        kernels = [Kernel(language, ()) for _ in range(count)]
        kernels = [replace(x, lines=x.writer.Writer(rng).lines()) for x in kernels]
        drawn += [replace(x, events=y) for x, y in zip(kernels, executed(kernels), strict=True)]
    return drawn
