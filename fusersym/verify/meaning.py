"""That a kernel computes its fusion: this ties each statement to the definition that it serves."""

from collections import Counter
from collections.abc import Iterator

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.ir import Reduction, Tensor
from fusersym.kernel_ir import Accumulate, Buffer, MatrixMultiply, statements
from fusersym.lowering.memory.buffers import Buffers
from fusersym.lowering.memory.vectors import uses_tensor_cores
from fusersym.verify.candidates import View
from fusersym.verify.dataflow import Dataflow
from fusersym.verify.folds import Folding, Move
from fusersym.verify.goals import NO_PROOF, Goal
from fusersym.verify.partials import Layout
from fusersym.verify.prefixes import Prefixes
from fusersym.verify.reads import Reads, Task
from fusersym.verify.tensor_cores import Products
from fusersym.verify.writes import is_in_a_run


class Meaning:
    """The proofs about values.

    Attributes:
        reductions: the proof for each fold of each reduction, with its share of the operands.
        scans: the proof for each scan.
    """

    def __init__(self, flow: Dataflow, indexer: Indexer, buffers: Buffers) -> None:
        self._prover, program = flow.prover, flow.prover.program
        self._moves = [
            x for x in statements(program) if isinstance(x[0], Accumulate | MatrixMultiply)
        ]
        self._products: list[Products] = []
        self.reductions: dict[Site, list[tuple[Folding, slice]]] = {}
        foldings: dict[Tensor, tuple[Folding, int]] = {}
        for site in dict.fromkeys(indexer.sites[tensor] for tensor in buffers.accumulators):
            operation = indexer.fusion.definition(site.tensor)
            assert isinstance(operation.core, Reduction)
            spanned = buffers.accumulators[site.tensor][1].spanned
            layout = Layout(indexer, site, program.hardware, spanned)
            for fold, read, kept in operation.core.parts():
                results = [buffers.accumulators[y][0] for y in operation.outputs[kept]]
                moves = list(self._moves_of(layout, results[0]))
                folding = Folding(flow, layout, fold, results, moves)
                self.reductions.setdefault(site, []).append((folding, read))
                foldings |= {y: (folding, k) for k, y in enumerate(operation.outputs[kept])}
        self.scans = [Prefixes(flow, indexer, site, *x) for site, x in buffers.scans.items()]
        running = {buffer: (x, k) for x in self.scans for k, buffer in enumerate(x.state)}
        self._reads = Reads(flow, indexer, buffers, foldings, running)

    def _moves_of(self, layout: Layout, state: Buffer) -> Iterator[Move]:
        instructions = []
        for move, place in self._moves:
            if isinstance(move, Accumulate) and move.state[0].buffer is state:
                yield Move(move, View.own(place, *layout.premises(place)), place)
            elif isinstance(move, MatrixMultiply) and move.accumulator is state:
                instructions.append((move, place))
        if instructions and uses_tensor_cores(layout.site):
            self._products.append(products := Products(self._prover, layout, instructions))
            yield from products.moves()

    def folds(self, site: Site) -> Iterator[Goal]:
        """That a reduction folds each of its terms exactly once."""
        return (goal for folding, _ in self.reductions[site] for goal in folding.goals)

    def reads(self) -> Iterator[Goal]:
        """That each element, and each term of a reduction, is made as its definition says."""
        yield from [] if self._are_apart() else [NO_PROOF]
        yield from self._reads.of_writes()
        yield from self._reads.of_indices()
        for scan, (take, place) in ((x, take) for x in self.scans for take in x.takes):
            for pair in zip(take.operands, self._reads.operands(scan.site), strict=True):
                yield from self._reads.match(
                    Task(scan.site, scan.absent(place)), View.own(place), *pair
                )
        for site, folds in self.reductions.items():
            for folding, read in folds:
                wanted = self._reads.operands(site)[read]
                for move, view, _ in folding.moves:
                    if move.move == "take" and move.operands:
                        task = Task(site, folding.layout.absent(view.place))
                        for pair in zip(move.operands, wanted, strict=True):
                            yield from self._reads.match(task, view, *pair)
        for products in self._products:
            yield from products.operands(self._reads)

    def _are_apart(self) -> bool:
        """Whether each move is of some fold, and touches only what belongs to that one."""
        folds = [folding.moves for each in self.reductions.values() for folding, _ in each]
        places = (
            {x.buffer for m in moves for x in m.statement.state + m.statement.totals}
            for moves in folds
        )
        users = Counter(buffer for buffers in places for buffer in buffers)
        others = self._reads.tensors.keys() - self._reads.states.keys()
        is_private = max(users.values(), default=1) == 1 and others.isdisjoint(users)
        ours = {id(x.statement) for moves in folds for x in moves}
        others_moves = [x for x, _ in self._moves if id(x) not in ours] if self.scans else []
        scanning = [x for x in others_moves if isinstance(x, Accumulate) and self._is_of_a_scan(x)]
        return is_private and sum(map(len, folds)) + len(scanning) == len(self._moves)

    def _is_of_a_scan(self, move: Accumulate) -> bool:
        """Its takes are all known. Its other moves count as writes, which are followed."""
        if move.move == "take":
            return any(move is take for scan in self.scans for take, _ in scan.takes)
        is_apart = all(x.buffer not in self._reads.written | self._reads.states for x in move.state)
        return is_apart and move.move in ("reset", "merge") and not is_in_a_run(move)
