"""The kernels that a model would run, and what it leaves to ATen."""

from collections import Counter
from collections.abc import Iterable

from fusersym.explain.report import Report, Table
from fusersym.kernel import Kernel


class TorchKernels(list[Kernel]):
    """The kernels in the order of their launches. Each count is of ATen's nodes, by operator.

    Attributes:
        fused: those that kernels compute.
        products: the matrix products, convolutions and attention, which are ATen's by design.
        left: all others that ATen runs a kernel for.
        views: how many nodes only give ATen, or the caller, other strides.
    """

    def __init__(self, kernels: Iterable[Kernel] = ()) -> None:
        super().__init__(kernels)
        self.fused, self.products, self.left = Counter[str](), Counter[str](), Counter[str]()
        self.views, self.reasons = 0, dict[str, str]()

    @property
    def share(self) -> float:
        """The part of all but the products and those views that is fused."""
        return self.fused.total() / (self.fused.total() + self.left.total()) if self.left else 1.0

    def summary(self) -> Report:
        """What was fused, into which kernels, and what was left to ATen, and why."""
        distinct: dict[int, list[int]] = {}
        for place, kernel in enumerate(self):
            distinct.setdefault(id(kernel.schedule), []).append(place)
        kernels = [(str(k[0]), str(len(k)), self[k[0]].name) for k in distinct.values()]
        left = [(x, str(n), "It is a library's kernel.") for x, n in self.products.most_common()]
        left += [(x, str(n), self.reasons[x]) for x, n in self.left.most_common()]
        return Report(
            "Kernels of the model",
            f"Fused: {self.fused.total()} of {self.fused.total() + self.left.total()} nodes, "
            f"beside {self.products.total()} for products, convolutions and attention, and "
            f"{self.views} views that run no kernel. Launches: {len(self)}, of {len(distinct)} "
            "distinct kernels.",
            Table(["Kernel", "Launches", "First from"], kernels),
            Table(["Left to ATen", "Nodes", "Why"], left),
        )

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()
