"""The public face of scheduling. Each primitive returns a new schedule."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import networkx as nx

from fusersym.code import Code
from fusersym.errors import ScheduleError
from fusersym.ir import MemoryType, ParallelType, SwizzleMode, Tensor, TensorRef
from fusersym.schedule import (
    caches,
    grouping,
    inlining,
    leaves,
    propagation,
    recomputation,
    storage,
)
from fusersym.schedule.assumptions import assume
from fusersym.schedule.code import code
from fusersym.schedule.launch import DIMENSIONS
from fusersym.schedule.log import primitive
from fusersym.schedule.permutations import Described
from fusersym.schedule.printing import describe
from fusersym.schedule.rfactor import rfactor
from fusersym.schedule.state import State, wrap
from fusersym.symbolic import Expr, formula, to_condition, to_expr


class Schedule(State):
    """How to compute a fusion: the loops of each tensor, and which of them are shared.

    At first each tensor has a nest of its own, with one serial loop for each axis. A tensor is
    given as the object or by name. Negative axes and positions count from the end.
    """

    @primitive
    def split(
        self, tensor: TensorRef, axis: int, factor: Any, inner: bool = True, partial: bool = False
    ) -> Self:
        """Make two loops of one. The factor is the inner extent, or else the outer one.

        A partial split leaves out the positions that a shift has made invalid.

        ::

            for i in range(N):    ->    for o in range(ceildiv(N, factor)):
                                            for v in range(factor):
                                                if factor*o + v < N:
        """
        return leaves.split(self, self.fusion[tensor], axis, factor, inner=inner, partial=partial)

    @primitive
    def merge(self, tensor: TensorRef, axis: int, other: int | None = None) -> Self:
        """Make one loop of two, by default ``axis`` and the next. The earlier is the outer.

        ::

            for i in range(M):        ->    for t in range(M*N):
                for j in range(N):              i, j = t // N, t % N
        """
        return leaves.merge(self, self.fusion[tensor], axis, other)

    @primitive
    def reorder(self, tensor: TensorRef, order: Mapping[int, int] | Sequence[int]) -> Self:
        """Move loops by ``{old: new}``, the rest keeping their order, or list all the old axes."""
        return leaves.reorder(self, self.fusion[tensor], order)

    @primitive
    def swizzle(
        self,
        tensor: TensorRef,
        kind: Described,
        x: int,
        y: int,
        mode: SwizzleMode | str = "data",
    ) -> Self:
        """Permute the tile of axes ``x`` and ``y``: its storage, or the order of its loops.

        ``kind`` is a name such as ``"xor"``, an index map of two names, or two formulas such as
        ``["x", "(y + 2*x) % Y"]``. One that does not permute the tile is refused.
        """
        return leaves.swizzle(self, self.fusion[tensor], kind, (x, y), SwizzleMode.of(mode))

    @primitive
    def parallelize(
        self, tensor: TensorRef, axis: int, type: ParallelType | str, *, where_legal: bool = False
    ) -> Self:
        """Run a loop on blocks or threads, or Unroll, Unswitch or Vectorize it.

        Vectorize is a demand, unless ``where_legal`` leaves each access as wide as is provable.
        """
        tensor, kind = self.fusion[tensor], ParallelType.of(type)
        result = leaves.parallelize(self, tensor, axis, kind)
        optional = {self.domain(tensor).leaves[axis]} if where_legal and kind.is_vector else set()
        return result._with(_optional_vectors=result._optional_vectors | optional)

    @primitive
    def cluster(self, type: ParallelType | str) -> Self:
        """Run the blocks along one type together, so that all get the result of a reduction.

        Without this only the last block to finish has it. With it, each can keep its part of a
        row on chip, and go over that again.
        """
        if not (kind := ParallelType.of(type)).is_block:
            raise ScheduleError(
                f"Cannot make a cluster along {kind}: a cluster is made of blocks. "
                "Use BIDx, BIDy or BIDz."
            )
        return self._with(_cluster=kind)

    @primitive
    def propagate(
        self,
        tensor: TensorRef,
        position: int | None = None,
        parallel: bool = True,
        *,
        skip: TensorRef | Iterable[TensorRef] = (),
    ) -> Self:
        """Give every other tensor this one's loops, or its first ``position`` loops.

        With ``parallel`` they take its parallel types too. Vectorize then widens each access as
        far as is provably legal, and refuses nothing. It neither changes the tensors in ``skip``
        nor passes through them. If all have those loops already, it moves none.
        """
        reference = self.fusion[tensor]
        position = wrap(self, reference, -1 if position is None else position, position=True)
        named = [skip] if isinstance(skip, Tensor | str) or not isinstance(skip, Iterable) else skip
        skipped = {self.fusion[t] for t in named}
        return propagation.propagate(self, reference, position, skipped, parallel=parallel)

    @primitive
    def inline(
        self, tensor: TensorRef | Iterable[TensorRef] | None = None, position: int | None = None
    ) -> Self:
        """Compute tensors inside the first ``position`` loops of their consumers.

        ::

            for i in range(N):        ->    for i in range(N):
                a[i] = x[i] + 1                 a = x[i] + 1
            for i in range(N):                  y[i] = 2*a
                y[i] = 2*a[i]

        One tensor with a position gets that position, or is refused. Otherwise each tensor, by
        default every one, goes as deep as is legal but no deeper than ``position``.
        """
        if isinstance(tensor, Tensor | str):
            if position is not None:
                one = self.fusion[tensor]
                return inlining.inline(self, one, wrap(self, one, position, position=True))
            tensor = [tensor]
        if not isinstance(tensor, Iterable | None) or not isinstance(position, Integral | None):
            raise ScheduleError(
                f"Cannot inline {tensor!r} at position {position!r}. Give tensors and an integer, "
                "as in inline('a', 2), or inline(position=2) for every tensor."
            )
        chosen = self.fusion.computed if tensor is None else [self.fusion[t] for t in tensor]
        limit = -1 if position is None else position
        wanted = {t: limit if limit >= 0 else len(self.extents(t)) + 1 + limit for t in chosen}
        return inlining.inline_best_effort(self, {t: max(p, 0) for t, p in wanted.items()})

    @primitive
    def compute_at(self, producer: TensorRef, consumer: TensorRef, position: int) -> Self:
        """Replay the consumer's first loops on all tensors from the producer on, and inline them.

        The producer's other consumers follow.
        """
        producer, consumer = self.fusion[producer], self.fusion[consumer]
        position = wrap(self, consumer, position, position=True)
        return inlining.compute_at(self, producer, consumer, position)

    @primitive
    def cache_after(self, tensor: TensorRef, name: str, instruction: str | None = None) -> Self:
        """Add a copy of ``tensor`` that its consumers read instead.

        The copy may use a special instruction: ``"async"`` from an input to shared memory, or
        ``"matrix"`` from there to the operand of a tensor-core product.
        """
        return caches.cache_after(self, self.fusion[tensor], name, instruction)

    @primitive
    def cache_before(self, tensor: TensorRef, name: str) -> Self:
        """Compute into a new tensor, and make ``tensor`` a copy of that."""
        return caches.cache_before(self, self.fusion[tensor], name)

    @primitive
    def cache_fork(self, tensor: TensorRef, name: str) -> Self:
        """Make a copy the output, in place of an output that other tensors read."""
        return caches.cache_fork(self, self.fusion[tensor], name)

    @primitive
    def rfactor(self, tensor: TensorRef, axes: int | Iterable[int], name: str) -> Self:
        """Reduce some axes first, into a new tensor, and leave the rest to ``tensor``.

        ::

            for k in range(K):          ->    for k in range(K):
                for v in range(4):                for v in range(4):
                    y += x[4*k + v]                   partial[v] += x[4*k + v]
                                              for v in range(4):
                                                  y += partial[v]

        A sibling ``m`` gets a first stage too, called ``name_m``.
        """
        return rfactor(
            self, self.fusion[tensor], axes if isinstance(axes, Iterable) else [axes], name
        )

    @primitive
    def group(self, first: TensorRef, *others: TensorRef) -> Self:
        """Make independent reductions siblings, which share their loops and synchronisation."""
        return grouping.group(self, [self.fusion[tensor] for tensor in (first, *others)])

    @primitive
    def fragment(self, tensor: TensorRef) -> Self:
        """Spread a 16 x 8 tile over the 32 lanes of TIDx, as tensor cores hold it.

        The tile is the last two loops. In an ``fs.mma``, a reduced axis of 16 follows it, and the
        three become one instruction.
        """
        tail = self.domain(tensor).leaves[-3:]
        product = bool(tail) and tail[-1].is_reduction
        if [leaf.extent for leaf in tail[-2 - product :]] != [16, 8, 16][: 2 + product]:
            raise ScheduleError(
                f"Cannot make a fragment of {self.fusion.name(tensor)} {self.domain(tensor)}: its "
                "last axes must be 16 and 8, then for a product a reduced 16. Split and reorder."
            )
        k = len(self.extents(tensor)) - 2 - product
        s = self.split(tensor, k + 1, 2).split(tensor, k, 8).reorder(tensor, {k: k + 2})
        s = s.merge(tensor, k).parallelize(tensor, k, "TIDx")
        for axis in range(k + 1, len(s.extents(tensor))):
            s = s.parallelize(tensor, axis, "Mma" if product else "Unroll")
        return s

    @primitive
    def memory(self, tensor: TensorRef, type: MemoryType | str) -> Self:
        """Keep a tensor in ``"shared"`` memory, where the whole block sees it, or ``"local"``."""
        return storage.memory(self, self.fusion[tensor], MemoryType.of(type))

    @primitive
    def pad(self, tensor: TensorRef, axis: int, by: int) -> Self:
        """Lengthen one loop axis of an on-chip buffer, in storage only.

        ::

            tile[32*i + j]    ->    tile[33*i + j]
        """
        return storage.pad(self, self.fusion[tensor], axis, by)

    @primitive
    def compact(self, tensor: TensorRef) -> Self:
        """Lay a shared buffer out by the axes that its loops were made from, with no holes.

        ::

            tile[16*row + 4*o + v]    ->    tile[N*row + 4*o + v]
        """
        return storage.compact(self, self.fusion[tensor])

    @primitive
    def double_buffer(self, tensor: TensorRef) -> Self:
        """Load a tensor one step ahead of the innermost serial loop that it is inlined in."""
        return storage.double_buffer(self, self.fusion[tensor])

    @primitive
    def recompute(self, *tensors: TensorRef) -> Self:
        """Take away the loops and storage of tensors: each read evaluates the definition.

        ::

            for i in range(N):                  ->    for i in range(N):
                a[i] = 2*x[i]                             for j in range(N):
            for i in range(N):                                y[i, j] = 2*x[i] + 2*x[j]
                for j in range(N):
                    y[i, j] = a[i] + a[j]

        This serves where inlining cannot, because a tensor is read in several ways.
        """
        return recomputation.recompute(self, {self.fusion[tensor] for tensor in tensors})

    @primitive
    def assume_alignment(self, tensor: TensorRef, size: int) -> Self:
        """Assume no more of an input's address than that it is a multiple of ``size`` bytes."""
        tensor = self.fusion[tensor]
        usable = isinstance(size, Integral) and size in (1, 2, 4, 8, 16)
        if not self.fusion.is_input(tensor) or not usable:
            raise ScheduleError(
                f"Cannot align {self.fusion.names[tensor]} to {size} bytes. "
                "Name an input, and a power of two up to 16."
            )
        return self._with(_alignments={**self._alignments, tensor: size})

    @primitive
    def assume(self, fact: Any) -> Self:
        """Add a fact about sizes or strides, such as ``"N % 4 == 0"``. Each launch checks it."""
        return assume(self, to_condition(fact))

    @primitive
    def launch_with(self, dimension: Any, value: int) -> Self:
        """Set what a launch dimension such as ``fs.blockDim.x`` is, unless a call binds it."""
        positive = isinstance(value, Integral) and value >= 1
        if (name := to_expr(dimension)) not in DIMENSIONS.values() or not positive:
            raise ScheduleError(
                f"Cannot launch with {formula(name)} = {value}. Give an axis of fs.blockDim or "
                "fs.gridDim, and a positive integer."
            )
        return self._with(_launch_defaults={**self._launch_defaults, name: int(value)})

    def extents(self, tensor: TensorRef) -> tuple[Expr, ...]:
        """The extent of each leaf."""
        return tuple(leaf.size for leaf in self.domain(tensor).leaves)

    def position(self, tensor: TensorRef) -> int:
        """How many outer loops the tensor shares with its consumers."""
        return self.domain(tensor).position

    def history(self, tensor: TensorRef) -> "nx.DiGraph[Any]":
        """The transform DAG: axes and transforms, with edges from the roots to the leaves."""
        return nx.DiGraph(self.domain(tensor).graph)

    def code(self) -> Code:
        """Python that defines ``schedule(fusion)``, which makes this schedule again."""
        return Code(code(self))

    def __repr__(self) -> str:
        return describe(self)
