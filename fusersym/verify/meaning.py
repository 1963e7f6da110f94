"""That a kernel computes its fusion: it ties each statement to the definition that it serves."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.ir import Reduction, Tensor
from fusersym.kernel_ir import Accumulate, MatrixMultiply, statements
from fusersym.lowering.elements.values import number
from fusersym.lowering.memory.buffers import Buffers
from fusersym.lowering.memory.vectors import uses_tensor_cores
from fusersym.symbolic import Condition, negate
from fusersym.verify.dataflow import Dataflow, View
from fusersym.verify.folds import Folding, Move
from fusersym.verify.goals import NO_PROOF, Goal, bound
from fusersym.verify.partials import Layout
from fusersym.verify.reads import Reads, Task
from fusersym.verify.tensor_cores import Product, products


class Meaning:
    """``limits`` are those on the size of a block.

    Attributes:
        reductions: the proof for each fold of each reduction, with its share of the operands.
    """

    def __init__(
        self, flow: Dataflow, indexer: Indexer, buffers: Buffers, limits: Sequence[Condition]
    ) -> None:
        self.flow, self.indexer, program = flow, indexer, flow.prover.program
        found = [x for x in statements(program) if isinstance(x[0], Accumulate | MatrixMultiply)]
        self.reductions: dict[Site, list[tuple[Folding, slice]]] = {}
        self._products: list[tuple[Site, Product | None]] = []
        foldings: dict[Tensor, tuple[Folding, int]] = {}
        for site in dict.fromkeys(indexer.sites[tensor] for tensor in buffers.accumulators):
            operation = indexer.fusion.definition(site.tensor)
            assert isinstance(operation.core, Reduction)
            layout = Layout(
                indexer, site, program.hardware, buffers.accumulators[site.tensor][1].spanned
            )
            for fold, read, kept in operation.core.parts():
                results = [buffers.accumulators[y][0] for y in operation.outputs[kept]]
                moves = [
                    Move(x, View.own(at, *layout.premises(at)), at)
                    for x, at in found
                    if isinstance(x, Accumulate) and x.state[0].buffer is results[0]
                ]
                instructions = [
                    (x, at)
                    for x, at in found
                    if isinstance(x, MatrixMultiply) and x.accumulator is results[0]
                ]
                if instructions and uses_tensor_cores(site):
                    made = list(products(flow.prover, layout, instructions))
                    self._products += [(site, x) for x in made]
                    moves += [x.move for x in made if x]
                folding = Folding(flow, layout, limits, fold, results, moves)
                self.reductions.setdefault(site, []).append((folding, read))
                foldings |= {y: (folding, k) for k, y in enumerate(operation.outputs[kept])}
        self._reads = Reads(flow, indexer, buffers, foldings)
        all_moves = [folding.moves for folds in self.reductions.values() for folding, _ in folds]
        owners = Counter(
            buffer
            for moves in all_moves
            for buffer in {x.buffer for m in moves for x in m.statement.state + m.statement.totals}
        )
        private = owners.keys() - self._reads.states.keys()
        self._is_tidy = (
            sum(map(len, all_moves)) == len(found)
            and max(owners.values(), default=1) == 1
            and private.isdisjoint(self._reads.tensors)
        )

    def folds(self, site: Site) -> Iterator[Goal]:
        """That a reduction folds each of its terms exactly once."""
        return (goal for folding, _ in self.reductions[site] for goal in folding.goals)

    def reads(self) -> Iterator[Goal]:
        """That each element, and each term of a reduction, is made as its definition says."""
        if not self._is_tidy:  # Some move is of no fold, or two folds have a buffer in common.
            yield NO_PROOF
        yield from self._reads.of_writes()
        for site, folds in self.reductions.items():
            for folding, read in folds:
                wanted = self._reads.operands(site)[read]
                for move, view, _ in folding.moves:
                    if move.move == "take" and move.operands:
                        task = Task(site, folding.layout.absent(view.place))
                        for pair in zip(move.operands, wanted, strict=True):
                            yield from self._reads.match(task, view, *pair)
        yield from self._of_tensor_cores()

    def _of_tensor_cores(self) -> Iterator[Goal]:
        seen = set()
        for site, product in self._products:
            if product is None:
                yield NO_PROOF
                continue
            view, (h, e) = product.move.view, site.variables[-3:-1]
            wanted = self._reads.operands(site)
            if any(i.has(e) for i in wanted[0].element.coordinates) or any(
                i.has(h) for i in wanted[1].element.coordinates
            ):
                wanted = wanted[::-1]
            for (value, lane), element, other in zip(product.operands, wanted, (e, h), strict=True):
                # An operand is the same for all the elements along the other's axis.
                premises = view.space.conditions[len(view.place.conditions) :]
                space = view.place.where(*(x for x in premises if not x.has(other)))
                coordinates = (bound(i, view.binding) for i in element.element.coordinates)
                if (key := (value, *coordinates, *space.conditions, *product.counts)) in seen:
                    continue
                seen.add(key)
                task, holder = Task(site, view.binding), View(space, view.place, lane)
                yield from self._reads.match(
                    task, replace(holder, space=space.where(*product.counts)), value, element
                )
                for test in product.counts:
                    beyond = replace(holder, space=view.place.where(negate(test)))
                    yield from self._reads.match(task, beyond, value, number(0, value.dtype))
