"""A sum that depends on earlier reductions of its rows, in the same pass as those.

The sum of ``F(x, r)`` need not wait for ``r`` if ``F`` is a sum of products ``G(x) * H(r)``. The
sums of each ``G`` are kept about a pivot that follows the elements, so that they neither overflow
nor cancel. They are rescaled when it moves, and once more when ``r`` is known.
"""

from fusersym.autoschedule.cutting.one_pass.passes import in_one_pass

__all__ = ["in_one_pass"]
