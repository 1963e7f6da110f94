"""How the axes of each tensor go through the memory behind it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sympy import S

from fusersym.autoschedule.problem import Problem
from fusersym.ir import Fusion, IterDomain, Merge, Operation, Put, Reduction, Remap, Split, Tensor
from fusersym.ir.remap import coordinate
from fusersym.symbolic import Condition, Expr, equal


class Run(NamedTuple):
    """So many positions, each ``stride`` elements of memory from the last."""

    extent: Expr
    stride: int


class Merged(NamedTuple):
    """An axis that a reshape has made of two, which do not continue one another in memory."""

    outer: "Walk"
    inner: "Walk"

    @property
    def extent(self) -> Expr:
        return self.outer.extent * self.inner.extent


#: How one axis goes through memory.
Walk = Run | Merged
Walks = dict[Tensor, tuple[Walk, ...]]


def runs_of(axes: Iterable[Walk]) -> list[Run]:
    return [run for x in axes for run in (runs_of(x) if isinstance(x, Merged) else [x])]


class Strided(NamedTuple):
    """The size of each axis of an array, and its stride."""

    sizes: Sequence[int]
    strides: Sequence[int]

    @property
    def order(self) -> tuple[int, ...]:
        """From the slowest axis to the fastest. A broadcast counts as slowest."""
        axes = range(len(self.sizes))
        return tuple(sorted(axes, key=lambda k: (self.strides[k] != 0, -self.strides[k])))


class Unfolding(NamedTuple):
    """How a tensor gets the fewest axes that each run straight through memory.

    The ``splits``, each an axis and a factor, undo reshapes. Then ``groups`` of adjacent axes are
    merged. ``order`` lists the results from the slowest to the fastest.
    """

    splits: tuple[tuple[int, Expr], ...]
    groups: tuple[tuple[int, ...], ...]
    order: tuple[int, ...]


def unfolded(axes: Sequence[Walk], problem: Problem) -> tuple[Unfolding, Strided]:
    splits, groups, parts, k = [], list[list[int]](), list(axes), 0
    sizes, strides = list[int](), list[int]()
    while k < len(parts):
        if isinstance(part := parts[k], Merged):
            splits.append((k, part.inner.extent))
            parts[k : k + 1] = part
            continue
        size = problem.value(part.extent)
        if part.extent != 1 and groups and strides[-1] == size * part.stride:
            groups[-1], sizes[-1], strides[-1] = [*groups[-1], k], sizes[-1] * size, part.stride
        elif part.extent != 1:
            groups, sizes, strides = [*groups, [k]], [*sizes, size], [*strides, part.stride]
        k += 1
    array = Strided(sizes, strides)
    return Unfolding(tuple(splits), tuple(map(tuple, groups)), array.order), array


def walks(fusion: Fusion, problem: Problem) -> Walks:
    """How the axes of each tensor go through the largest input behind it, if that is large."""
    inputs = _large_inputs(fusion, problem).items()
    return followed(fusion, problem, {x: tuple(map(Run, x.extents, at)) for x, at in inputs})


def followed(fusion: Fusion, problem: Problem, given: Walks) -> Walks:
    """Those of some tensors, and of all that come from them. Where they meet, the largest's.

    A write into an argument has none, since it is no value that could be kept anywhere else.
    """
    found = {x: (problem.elements(x), axes) for x, axes in given.items()}
    for operation in (x for x in fusion.operations if x.outputs[0] not in given):
        known = [p for p in operation.producers if p in found]
        if known and not isinstance(operation, Put):
            largest = max(known, key=lambda p: found[p][0])
            size, theirs = found[largest]
            axes = zip(largest.domain.logical, theirs, strict=True)
            theirs = tuple(walk for axis, walk in axes if axis in largest.domain.shown)
            found[operation.outputs[0]] = size, _walks(operation, largest, theirs, problem)
    return {tensor: axes for tensor, (_, axes) in found.items()}


def _walks(
    operation: Operation, producer: Tensor, theirs: tuple[Walk, ...], problem: Problem
) -> tuple[Walk, ...]:
    """Those of an output. Its stride is 0 along an axis on which the producer does not depend."""
    output, places = operation.outputs[0], operation.placement(producer)
    if isinstance(operation, Remap):
        pairs = zip(operation.operands, operation.sources, strict=True)
        indices = next(source for x, source in pairs if x is producer).coordinates
        steps = list(zip(indices, map(_stride, theirs), strict=True))
        return tuple(
            Run(n, sum(_slope(index, coordinate(k)) * stride for index, stride in steps))
            for k, n in enumerate(output.extents)
        )
    domain = output.domain
    at: dict[IterDomain, Walk] = {axis: Run(axis.size, 0) for axis in domain.root}
    at |= {
        domain.root[k]: x
        for k, x in zip(places, theirs, strict=True)
        if k is not None and x.extent != 1
    }
    for step in domain.frozen:
        if isinstance(step, Merge):
            at[step.fused] = _joined(at[step.outer], at[step.inner], problem)
        elif isinstance(step, Split):
            stride, length = _stride(at[step.source]), step.inner.extent
            at[step.outer] = Run(step.outer.extent, stride * problem.value(length))
            at[step.inner] = Run(length, stride)
    return tuple(at[axis] for axis in domain.logical)


def _joined(outer: Walk, inner: Walk, problem: Problem) -> Walk:
    plain = isinstance(outer, Run) and isinstance(inner, Run)
    if plain and _stride(outer) == _stride(inner) * problem.value(inner.extent):
        return Run(outer.extent * inner.extent, _stride(inner))
    return Merged(outer, inner)


def _stride(walk: Walk) -> int:
    return runs_of([walk])[-1].stride


def _slope(index: Expr, along: Expr) -> int:
    """About how far an index moves for one step: 1 if it wraps, or moves by a run-time amount."""
    slope = index.coeff(along)
    return abs(int(slope)) if slope.is_Integer and slope else int(index.has(along))


def dense_strides(fusion: Fusion, problem: Problem) -> Iterator[Condition]:
    """That a stride of a large input steps over just its faster axes, where that is no given."""
    for x, values in _large_inputs(fusion, problem).items():
        dense, strides = S.One, fusion.strides(x)
        for k in sorted(filter(values.__getitem__, range(x.ndim)), key=values.__getitem__):
            if problem.value(strides[k]) != problem.value(dense):
                break
            if strides[k] in fusion.stride_symbols:
                yield equal(strides[k], dense)
            dense *= x.extents[k]


def _large_inputs(fusion: Fusion, problem: Problem) -> dict[Tensor, list[int]]:
    """Their strides, without sign. Small inputs stay in the cache, so they have no say."""
    used = [x for x in fusion.input_tensors if fusion.consumers(x)]
    largest = max(map(problem.elements, used), default=0)
    large = (x for x in used if 4 * problem.elements(x) >= largest)
    return {x: [abs(problem.value(s)) for s in fusion.strides(x)] for x in large}


def fastest_axes(fusion: Fusion, problem: Problem) -> dict[Tensor, int]:
    """Follow the smallest stride of each input; where inputs meet, that of the largest.

    A reduction's answer counts its folded axes too. A tensor that is made only from small inputs
    has no entry.
    """
    found: dict[Tensor, tuple[int, int]] = {}
    for x, strides in _large_inputs(fusion, problem).items():
        if moving := [k for k in reversed(range(len(strides))) if strides[k]]:
            found[x] = problem.elements(x), min(moving, key=strides.__getitem__)
    for operation in fusion.operations:
        known = [p for p in operation.producers if p in found and not _folds(fusion, p)]
        moved = [(found[p][0], _moved(operation, p, found[p][1])) for p in known]
        if choices := [(size, axis) for size, axis in moved if axis is not None]:
            found |= dict.fromkeys(operation.outputs, max(choices))
    return {tensor: axis for tensor, (_, axis) in found.items()}


def _folds(fusion: Fusion, tensor: Tensor) -> bool:
    return not fusion.is_input(tensor) and isinstance(fusion.definition(tensor), Reduction)


def _moved(operation: Operation, producer: Tensor, axis: int) -> int | None:
    """The output's axis that steps along one of a producer's."""
    output = operation.outputs[0]
    if isinstance(operation, Remap):
        pairs = zip(operation.operands, operation.sources, strict=True)
        index = next(source for x, source in pairs if x is producer).coordinates[axis]
        places = [k for k, n in enumerate(output.extents) if n != 1 and index.has(coordinate(k))]
        return places[-1] if places else None
    place = operation.placement(producer)[axis]
    return None if place is None else _logical(output, output.domain.root[place])


def _logical(tensor: Tensor, axis: IterDomain) -> int | None:
    """A reshape keeps the step along an axis in its innermost part."""
    domain = tensor.domain
    while axis not in domain.logical:
        step = domain.use(axis)
        assert isinstance(step, Split | Merge)
        axis = step.outputs[-1]
    return domain.logical.index(axis) if axis.size != 1 else None
