"""Where a block must wait, so that no thread reads too early or overwrites too soon."""

from collections.abc import Collection, Iterable, Iterator

from fusersym.kernel_ir import (
    Barrier,
    Block,
    Buffer,
    Collective,
    Statement,
    Wait,
    find,
    touches_in,
)


def with_barriers(
    statements: Iterable[Statement], exchanged: Collection[Buffer], *, repeats: bool
) -> Block:
    """Separate each write to an exchanged buffer from the reads before and after it.

    Blocks within the statements have been treated already. If the block ``repeats``, as the body
    of a loop does, its end is followed by its start.
    """
    block = tuple(statements)
    if not exchanged:
        return block
    pending: set[tuple[Buffer, bool]] = set()

    def separated(block: Block) -> Iterator[Statement]:
        for statement in block:
            found = {
                (x.buffer, x.writes) for x in touches_in((statement,)) if x.buffer in exchanged
            }
            if any((buffer, not writes) in pending for buffer, writes in found):
                pending.clear()
                yield Barrier()
            if isinstance(statement, Wait):
                pending.clear()
            pending.update(found)
            yield statement

    block = tuple(separated(block))
    wraps = repeats and len(tuple(separated(block))) > len(block)
    return (*block, Barrier()) if wraps else block


def is_collective(statement: Statement) -> bool:
    """Whether all the threads of a block must take the same path through a statement."""
    return bool(find((statement,), Collective))
