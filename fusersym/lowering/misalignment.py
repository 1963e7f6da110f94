"""Vectors along rows that start at any address.

If a row starts ``skew`` elements past an aligned address, its split starts that much early::

    column = lanes*outer + lane - skew

Every vector is then aligned. The guard ``0 <= column < extent`` cuts the first and the last short,
and so they run as scalars. Tensors that run those loops in step must all take the same skew.
"""

from dataclasses import dataclass, replace

from sympy import Dummy, S

from fusersym.analysis.replay import Rebuild
from fusersym.errors import ScheduleError
from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.ir import ParallelType, Reduction, Split, Tensor, TensorDomain, Transform
from fusersym.ir.offsets import OffsetSplit, Skew
from fusersym.lowering.memory.vectors import VectorAccess, vector_accesses
from fusersym.schedule import Schedule
from fusersym.schedule.state import with_domains
from fusersym.schedule.storage import with_padding_moved
from fusersym.symbolic import Expr, Mod, equal, formula


def with_skews(schedule: Schedule) -> Schedule:
    """The schedule that really runs: with a skew for each MisalignedVectorize that needs one.

    A split has one skew, so the demanded vectors choose first, and outputs before their producers.
    """
    optional = {
        tensor: leaf in schedule._optional_vectors
        for tensor in reversed(schedule.fusion.computed)
        for leaf, kind in schedule.domains[tensor].parallel.items()
        if kind is ParallelType.MisalignedVectorize
    }
    for tensor in sorted(optional, key=optional.__getitem__):
        if (
            any(
                isinstance(x, OffsetSplit) and x.skew.most
                for x in schedule.domains[tensor].transforms
            )
            and optional[tensor]
        ):
            continue
        try:
            schedule = Skewing(Indexer(schedule), tensor).result()
        except ScheduleError:
            if not optional[tensor]:
                raise
    return schedule


@dataclass
class Skewing:
    """Aligns one access of a tensor to global memory: its write, or else a read along the lanes."""

    indexer: Indexer
    tensor: Tensor

    def __post_init__(self) -> None:
        self.schedule, self.fusion = self.indexer.schedule, self.indexer.fusion
        self.accesses = self._accesses(self.indexer)

    def result(self) -> Schedule:
        if all(access.widest == 1 for access in self.accesses):
            return self.schedule
        chosen = self._chosen()
        access = self.accesses[chosen]
        if access.proved_width() == access.widest:
            return self.schedule
        if OffsetSplit.like(split := self._split(access)).skew.most:
            return self.schedule  # Another tensor has chosen the skew.
        splits = self._in_step(split)

        unknown = Dummy("skew", integer=True)
        trial = Indexer(self._skewed(splits, unknown, access.lanes))
        start = _row_start(self._accesses(trial)[chosen], unknown)
        skew = trial.sites[self.tensor].context.simplify(Mod(start, access.widest))
        self._check_shared(trial, splits, skew)

        result = self._skewed(splits, skew, access.lanes)
        if self._accesses(Indexer(result))[chosen].proved_width() < access.widest:
            raise self._refusal(
                f"no one skew aligns a whole row of {self.fusion.names[access.tensor]}. "
                "Split a single contiguous axis into the lanes"
            )
        return result

    def _accesses(self, indexer: Indexer) -> list[VectorAccess]:
        return [x for x in vector_accesses(indexer, indexer.sites[self.tensor]) if x.is_global]

    def _chosen(self) -> int:
        for number, x in reversed(list(enumerate(self.accesses))):
            first = x.address.xreplace({x.lane: S.Zero})
            if x.widest > 1 and x.site.context.proves(equal(x.address, first + x.lane)):
                return number
        last = self.accesses[-1]
        raise self._refusal(
            f"it accesses {self.fusion.names[last.tensor]} at {formula(last.address)}, which does "
            f"not have stride 1 as {last.lane} varies. Split a contiguous axis into the lanes"
        )

    def _split(self, access: VectorAccess) -> Split:
        """The outermost split whose tiles are whole vectors."""
        domain = self.schedule.domains[self.tensor]
        axis, found = domain.leaves[access.position], None
        while (
            isinstance(step := domain.definition(axis), Split)
            and step.factor_is_inner
            and axis is step.inner
            and self.indexer.sizes.divides(access.lanes, step.factor)
        ):
            axis, found = step.source, step
        if found is None:
            raise self._refusal("it is not the inner axis of a split. Split the row into the lanes")
        return found

    def _in_step(self, split: Split) -> dict[Tensor, Transform]:
        """The matching split of each tensor that shares a loop or a thread made from this one."""
        nest, graph = self.indexer.loops.nest, self.fusion.graph
        found: dict[Tensor, Transform] = {self.tensor: split}
        pending = [self.tensor]
        while pending:
            tensor = pending.pop()
            domain, ours = self.schedule.domains[tensor], found[tensor]
            moved = domain.downstream(ours.outputs)
            reached = dict.fromkeys(self.fusion.siblings(tensor), ours)
            for edge in (*graph.in_edges(tensor), *graph.out_edges(tensor)):
                if self.fusion.is_input(edge[0]):
                    continue
                side = int(edge[1] is tensor)
                pairs = nest.paired(*edge) + nest.on_like_hardware(*edge) * self._follows(*edge)
                if any(domain.leaves[pair[side]] in moved for pair in pairs):
                    matches = nest.agreement[edge].matches  # from the consumer's to the producer's
                    theirs = matches if side else {p: c for c, p in matches.items()}
                    if ours in theirs:
                        reached[edge[1 - side]] = theirs[ours]
            pending += [other for other in reached if other not in found]
            found = reached | found
        return found

    def _follows(self, *tensors: Tensor) -> bool:
        """Whether they only wish for vectors, and so keep in step even through shared memory."""
        optional, domains = self.schedule._optional_vectors, self.schedule.domains
        return all(not optional.isdisjoint(domains[t].leaves) for t in tensors)

    def _skewed(self, splits: dict[Tensor, Transform], skew: Expr, lanes: int) -> Schedule:
        domains, optional, schedule = {}, set(self.schedule._optional_vectors), self.schedule
        for tensor, split in splits.items():
            old = self.schedule.domains[tensor]
            new = domains[tensor] = _with_skew(old, split, Skew(skew, lanes - 1))
            optional |= {b for a, b in zip(old.leaves, new.leaves, strict=True) if a in optional}
            schedule = with_padding_moved(schedule, dict(zip(old.leaves, new.leaves, strict=True)))
            moved = old.downstream(split.outputs)
            folds = isinstance(self.fusion.definition(tensor).core, Reduction)
            reshaped = new.shape != old.shape or (split in old.frozen and not folds)
            if reshaped or any(swizzle in moved for swizzle in old.swizzles):
                raise self._refusal(
                    f"a reshape, rfactor or swizzle of {self.fusion.names[tensor]} fixes its "
                    f"'{split}', which has to start earlier. Split the row after that"
                )
        return with_domains(schedule, domains)._with(_optional_vectors=frozenset(optional))

    def _check_shared(self, trial: Indexer, splits: dict[Tensor, Transform], skew: Expr) -> None:
        """A skew must keep its value from the write of an element to its last read."""
        site = trial.sites[self.tensor]
        loops = [
            x for x, i in zip(site.loops, site.variables, strict=True) if i != 0 and skew.has(i)
        ]
        for tensor in splits:
            name, own = self.fusion.names[tensor], trial.sites[tensor]
            keeps_lanes = not splits[tensor].inputs[0].is_reduction or own.domain.frozen
            for loop in reversed(loops):
                if not self._keeps_value(trial, tensor, variable := trial.loops.variables[loop]):
                    fix = f"Inline {name} past that axis, or use recompute({name!r})"
                elif keeps_lanes and any(own.variables[k] == variable for k in own.folded):
                    fix = (
                        f"But {name} adds up those rows lane by lane, so pad them to one alignment"
                    )
                else:
                    continue
                raise self._refusal(
                    f"the rows' alignment changes along axis {loop.depth}, and {name} has to "
                    f"follow it. {fix}"
                )

    def _keeps_value(self, trial: Indexer, tensor: Tensor, variable: Expr) -> bool:
        """Whether a loop variable stands for one axis, in a tensor and in all its readers."""
        own = trial.sites[tensor]

        def agrees(reader: Site) -> bool:
            if variable not in reader.variables:
                return False
            ours, theirs = own.variables.index(variable), reader.variables.index(variable)
            match = trial.loops.nest.agreement[tensor, reader.tensor]
            leaves = (trial.schedule.domains[x.tensor].leaves for x in (own, reader))
            first, second = (axes[k] for axes, k in zip(leaves, (ours, theirs), strict=True))
            return own.loops[ours] is reader.loops[theirs] or match.leaf_image(second) is first

        readers = (trial.sites[x] for x in self.fusion.consumers(tensor))
        is_folded = any(own.variables[k] == variable for k in own.folded)
        return variable in own.variables and (is_folded or all(map(agrees, readers)))

    def _refusal(self, cause: str) -> ScheduleError:
        return ScheduleError(
            f"Cannot align the vectors of axis {self.accesses[0].position} of "
            f"{self.fusion.names[self.tensor]}: {cause}, or use Unroll."
        )


def _row_start(access: VectorAccess, skew: Expr) -> Expr:
    """The address of column 0, found by giving the symbol ``skew`` the value that leads there."""
    indexer, site = access.indexer, access.site
    steps = site.domain.transforms
    [split] = (x for x in steps if isinstance(x, OffsetSplit) and x.skew.by == skew)
    if access.is_write:
        address = indexer.output_address(site)
    else:
        address = indexer.read_address(site, access.element)
    return address.xreplace({skew: site.index[split.source] + skew})


def _with_skew(domain: TensorDomain, split: Transform, skew: Skew) -> TensorDomain:
    def edit(old: Split, new: Split) -> Split:
        if old is split:
            return OffsetSplit.like(old).skewed(skew)
        if new is old:
            return old
        outer = replace(new.outer, type=old.outer.type)  # An rfactor may have chosen these types.
        return replace(new, outer=outer, inner=replace(new.inner, type=old.inner.type))

    return Rebuild(domain, {axis: axis for axis in domain.root}, edit).domain
