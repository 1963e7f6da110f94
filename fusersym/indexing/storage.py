"""The layout of local and shared buffers."""

from dataclasses import dataclass
from functools import cached_property

from sympy import Mul, S

from fusersym.analysis.loops import Loop
from fusersym.indexing.sites import Site, backward
from fusersym.ir import IterDomain, MemoryType, ParallelType, Swizzle
from fusersym.symbolic import Expr, Mod


@dataclass(frozen=True, eq=False)
class Storage:
    """A local or shared buffer: row-major over the loops that it spans.

    It lives inside the first ``depth`` loops of ``site``, and spans the others. No buffer spans
    blocks or reductions. A shared one spans threads, wherever their loops are, and a local one
    never does. One that is double-buffered along ``pipeline`` has a half for each parity of it.
    """

    site: Site
    memory: MemoryType
    depth: int
    swizzles: tuple[tuple[Swizzle, IterDomain, IterDomain], ...] = ()
    pipeline: Loop | None = None

    @cached_property
    def spanned(self) -> tuple[int, ...]:
        """The positions of the leaves that take up space."""
        return tuple(k for k, kind in self._elements.items() if self._spans(k, kind))

    @cached_property
    def private(self) -> tuple[int, ...]:
        """The positions of the leaves along which each block or thread has its own elements."""
        kinds = self._elements.items()
        return tuple(k for k, kind in kinds if kind.is_hardware and k not in self.spanned)

    @property
    def scope(self) -> Loop | None:
        """The loop in whose body the buffer is allocated."""
        depth = self.pipeline.depth if self.pipeline else self.depth
        return self.site.loops[depth - 1] if depth else None

    @property
    def size(self) -> Expr:
        extents = (self.site.domain.leaves[k].extent for k in self.spanned)
        return Mul(2 if self.pipeline else 1, *extents)

    def address(self, leaves: tuple[Expr, ...]) -> Expr:
        """The offset of the element with these leaf indices."""
        for swizzle, x, y in self.swizzles:
            leaves = self.permuted(leaves, swizzle, x, y)
        offset = Mod(self.site.variables[self.pipeline.depth], 2) if self.pipeline else S.Zero
        for k in self.spanned:
            offset = offset * self.site.domain.leaves[k].extent + leaves[k]
        return offset

    def permuted(
        self, leaves: tuple[Expr, ...], swizzle: Swizzle, x: IterDomain, y: IterDomain
    ) -> tuple[Expr, ...]:
        """Go back to the swizzled axes, permute their indices, and come forwards again."""
        domain = self.site.domain
        index = backward(domain, dict(zip(domain.leaves, leaves, strict=True)))
        index[x], index[y] = swizzle.kind.apply(index[x], index[y], x.extent, y.extent)
        later = domain.downstream([x, y])
        for step in filter(later.__contains__, domain.transforms):
            outputs = step.forward(*(index[axis] for axis in step.inputs))
            index.update(zip(step.outputs, outputs, strict=True))
        return tuple(index[leaf] for leaf in domain.leaves)

    @cached_property
    def _elements(self) -> dict[int, ParallelType]:
        """The loops along which the tensor has different elements."""
        leaves = enumerate(zip(self.site.domain.leaves, self.site.loops, strict=True))
        return {
            k: x.parallel for k, (leaf, x) in leaves if not (leaf.is_broadcast or leaf.is_reduction)
        }

    def _spans(self, position: int, kind: ParallelType) -> bool:
        if kind.is_hardware:
            return kind.is_thread and self.memory is MemoryType.Shared
        return position >= self.depth
