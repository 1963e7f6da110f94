"""CuTe's layouts: functions from coordinates to offsets, written ``shape:stride``.

`fit_layout` finds the one that a kernel's addresses follow, and `apply_layout` schedules a tensor
to follow one. Both use the modes ``(thread, value, block)``. Threads and blocks are numbered with x
fastest, and the values of one thread in the order of its loops.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sympy import Symbol

from fusersym.errors import FormulaError, ScheduleError
from fusersym.ir import TensorRef
from fusersym.kernel_ir import Iterations, Program, launch_space
from fusersym.lowering.questions import Question
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr, formula
from fusersym.symbolic.functions import Bitwise

Nested: TypeAlias = "int | tuple[Nested, ...]"

MODES = ("thread", "value", "block")
_PREFIX = re.compile(r"(?:Sw<(\d+),(\d+),(\d+)>o)?(?:(-?\d+)o)?")


@dataclass(frozen=True, repr=False)
class CuteLayout:
    """Each digit of a coordinate, the leftmost fastest, is multiplied by its stride.

    The sum is added to ``offset``. A ``swizzle`` of ``(bits, base, shift)`` then flips the ``bits``
    bits from bit ``base`` up, wherever the bit ``shift`` places higher is set.
    """

    shape: Nested
    stride: Nested
    offset: int = 0
    swizzle: tuple[int, int, int] | None = None

    def __post_init__(self) -> None:
        if not _congruent(self.shape, self.stride):
            raise FormulaError(
                f"{self.shape!r} and {self.stride!r} are not a layout. A shape of positive "
                "integers and a stride must be nested alike, as in (4, (2, 8)) and (2, (1, 8))."
            )

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read CuTe's notation, such as ``(_4,(_2,8)):(2,(1,8))``."""
        bare = re.sub(r"[\s_]", "", str(text))
        prefix = _PREFIX.match(bare)
        assert prefix is not None  # Each part of it is optional.
        try:
            shape, stride = map(ast.literal_eval, bare[prefix.end() :].split(":"))
        except (ValueError, SyntaxError, TypeError):
            raise FormulaError(
                f"Cannot read {text!r} as a layout. Write shape:stride, as in (32,4):(4,1)."
            ) from None
        swizzle = (int(prefix[1]), int(prefix[2]), int(prefix[3])) if prefix[1] else None
        return cls(shape, stride, int(prefix[4] or 0), swizzle)

    @property
    def _modes(self) -> list[list[tuple[int, int]]]:
        """For each top-level mode, the extent and the stride of each of its digits."""
        if isinstance(self.shape, int) or isinstance(self.stride, int):
            return [list(_digits(self.shape, self.stride))]
        return [list(_digits(*mode)) for mode in zip(self.shape, self.stride, strict=True)]

    @property
    def _extents(self) -> list[int]:
        """Of each top-level mode."""
        return [prod(extent for extent, _ in digits) for digits in self._modes]

    @property
    def size(self) -> int:
        return prod(extent for extent, _ in _digits(self.shape, self.stride))

    def __call__(self, *coordinates: Any) -> Any:
        """The offset for one integer, or array of them, in each top-level mode."""
        if len(coordinates) != len(self._modes):
            raise FormulaError(f"{self} takes {len(self._modes)} coordinates, one for each mode.")
        offset = self.offset
        for rest, digits in zip(coordinates, self._modes, strict=True):
            for extent, stride in digits:
                rest, digit = divmod(rest, extent)
                offset = offset + digit * stride
        return swizzled(offset, *self.swizzle) if self.swizzle else offset

    def __repr__(self) -> str:
        plain = f"{self.shape}:{self.stride}".replace(" ", "").replace(",)", ")")
        if self.swizzle:
            return f"Sw<{','.join(map(str, self.swizzle))}> o {self.offset} o {plain}"
        return f"{self.offset} o {plain}" if self.offset else plain


def swizzled(offset: Any, bits: int, base: int, shift: int) -> Any:
    """It is its own inverse, if the two fields do not overlap."""
    return offset ^ ((offset >> shift) & (((1 << bits) - 1) << base))


def _digits(shape: Any, stride: Any) -> Iterator[tuple[int, int]]:
    if isinstance(shape, int):
        yield shape, stride
    else:
        for mode in zip(shape, stride, strict=True):
            yield from _digits(*mode)


def _congruent(shape: Any, stride: Any) -> bool:
    if isinstance(shape, tuple) and isinstance(stride, tuple):
        return 0 < len(shape) == len(stride) and all(map(_congruent, shape, stride))
    return type(shape) is type(stride) is int and shape > 0


class NoLayout(ScheduleError):
    """Addresses that no shape and stride describe."""


def fit_layout(program: Program, question: Question, sizes: Mapping[Symbol, int]) -> CuteLayout:
    """The layout of an access's index, over all its iterations, guarded off or not."""
    name, index = question.name, question.address(simplify=True)
    launch = list(launch_space(program).loops.items())
    # Each mode has the extents of its variables, the slowest first.
    modes = dict(launch[:2:-1]), question.loops(), dict(launch[2::-1])
    iterations, counts = Iterations(sizes), []
    for mode in modes:
        before = len(iterations)
        for variable, extent in mode.items():
            iterations = iterations.loop(variable, extent)
        counts.append(len(iterations) // before)
    table = iterations[index].reshape(counts)
    return layout_of_table(table, MODES, index, f"The index of {name}")


def layout_of_table(
    table: NDArray[np.int64], modes: Sequence[str], index: Expr, what: str
) -> CuteLayout:
    """The layout with one mode for each axis of a table, which holds the values of `index`."""
    has_bits = index.has(Bitwise)
    try:
        return _fitted(table, modes)
    except NoLayout as error:
        corner = table[..., :1] if table.ndim > 2 else table  # It rules most swizzles out.
        for swizzle in _swizzles(int(table.max()).bit_length()) if has_bits else ():
            try:
                _fitted(swizzled(corner, *swizzle), modes)
                return replace(_fitted(swizzled(table, *swizzle), modes), swizzle=swizzle)
            except NoLayout:
                continue
        also = " No single swizzle mends that." * has_bits
        raise NoLayout(
            f"{what}, {formula(index)}, has no CuTe layout at these sizes: "
            f"{error}.{also} A layout needs each tile and each axis to divide the other."
        ) from None


def _swizzles(bits: int) -> Iterator[tuple[int, int, int]]:
    for count in range(1, bits // 2 + 1):
        for shift in range(count, bits - count + 1):
            yield from ((count, base, shift) for base in range(bits - count - shift + 1))


def _fitted(table: NDArray[np.int64], modes: Sequence[str]) -> CuteLayout:
    """Read each mode along one edge of the table, then check the layout against all of it."""
    origin = int(table.flat[0])
    edges = (np.moveaxis(table, k, -1)[(0,) * (table.ndim - 1)] for k in range(table.ndim))
    shape, stride = zip(*map(_mode, modes, (edge - origin for edge in edges)), strict=True)
    layout = CuteLayout(shape, stride, origin)
    fitted = np.broadcast_to(layout(*np.indices(table.shape, sparse=True)), table.shape)
    if (wrong := fitted != table).any():
        place = np.unravel_index(wrong.argmax(), table.shape)
        who = ", ".join(f"{mode} {i}" for mode, i in zip(modes, place, strict=True))
        raise NoLayout(
            f"the first steps give {layout}, but {who} has offset {table[place]}, "
            f"not {fitted[place]}"
        )
    return layout


def _mode(name: str, offsets: NDArray[np.int64]) -> tuple[Nested, Nested]:
    """The shape and stride of one mode: offsets 0, 1, 2, 8, 9, 10 give ``(3, 2):(1, 8)``."""
    digits, total, every = [], len(offsets), 1
    while len(offsets) > 1:
        steady = offsets == offsets[1] * np.arange(len(offsets))
        extent = len(offsets) if steady.all() else int(steady.argmin())
        if len(offsets) % extent:
            raise NoLayout(
                f"the stride {offsets[1]} ends at {name} {every * extent}, which does not divide "
                f"the {total} {name}s"
            )
        digits.append((extent, int(offsets[1])))
        offsets, every = offsets[::extent], every * extent
    if len(digits) < 2:
        return digits[0] if digits else (1, 0)
    shape, stride = zip(*digits, strict=True)
    return shape, stride


def apply_layout(schedule: Schedule, tensor: TensorRef, layout: CuteLayout | str) -> Schedule:
    """Split and reorder a tensor's loops, so that its elements are dealt out as in ``layout``.

    The layout's offsets number the iterations of the loops as they are: at first, the elements in
    row-major order. It repeats over further blocks until they are covered. The new loops are
    ``BIDx``, ``TIDx``, and a serial one for each digit of the value mode, the fastest innermost.
    """
    layout = layout if isinstance(layout, CuteLayout) else CuteLayout.parse(layout)
    digits = _by_stride(layout)
    if not schedule.extents(tensor):
        raise ScheduleError(f"{schedule.fusion.name(tensor)} has no axis to lay out.")
    while len(schedule.extents(tensor)) > 1:
        schedule = schedule.merge(tensor, 0)
    for mode, place in digits:
        schedule = schedule.split(tensor, 0, layout._modes[mode][place][0])

    # Loop 0 now counts the repeats, and the digits follow it from the greatest stride down.
    loops = {digit: len(digits) - k for k, digit in enumerate(digits)}
    threads, values, blocks = (
        [loops[digit] for digit in sorted(digits, reverse=True) if digit[0] == mode]
        for mode in range(len(MODES))
    )
    schedule = schedule.reorder(tensor, [0, *blocks, *threads, *values])
    for _ in blocks:
        schedule = schedule.merge(tensor, 0)
    for _ in threads[1:]:
        schedule = schedule.merge(tensor, 1)
    schedule = schedule.parallelize(tensor, 0, "BIDx")
    return schedule.parallelize(tensor, 1, "TIDx") if threads else schedule


def _by_stride(layout: CuteLayout) -> list[tuple[int, int]]:
    """The mode and place of each digit, if together they number the offsets from 0 once each."""

    def refusal(cause: str) -> NoLayout:
        return NoLayout(f"No splits and merges give the layout {layout}: {cause}.")

    if len(layout._modes) > len(MODES):
        raise refusal("it has more modes than (thread, value, block). Group them into those")
    if layout.swizzle:
        raise refusal("it is swizzled. Apply the layout without that, and use Schedule.swizzle")
    if layout.offset:
        raise refusal("loops start at offset 0. Slice the tensor instead")
    found = sorted(
        (stride, extent, mode, place)
        for mode, digits in enumerate(layout._modes)
        for place, (extent, stride) in enumerate(digits)
        if extent > 1
    )
    covered = 1
    for stride, extent, _, _ in found:
        if stride < 0:
            raise refusal(f"{extent}:{stride} runs backwards. Flip the tensor instead")
        if stride != covered:
            fault = f"reaches offset {stride} twice" if stride < covered else f"skips {covered}"
            raise refusal(
                f"it {fault}, and loops visit each element once. "
                f"Give {extent}:{stride} the stride {covered}"
            )
        covered *= extent
    return [(mode, place) for _, _, mode, place in found]
