"""Measuring in another process, since a bad kernel ruins a CUDA context for good."""

import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any

from fusersym.bench.results import Cell, attempt


def fresh_process() -> ProcessPoolExecutor:
    """Spawned, as a forked child cannot use CUDA and would inherit what is already compiled."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


class Worker:
    """One process for all measurements. It is replaced when one of them crashes it or its GPU."""

    def __init__(self) -> None:
        self._pool = fresh_process()

    def measure(self, function: Callable[..., Cell], *arguments: Any) -> Cell:
        try:
            cell = self._pool.submit(attempt, function, *arguments).result()
        except BrokenExecutor:
            cell = Cell(status="failed", detail="The process crashed.")
        if cell.status != "ok" and not self._healthy():
            self.close()
            self._pool = fresh_process()
        return cell

    def _healthy(self) -> bool:
        try:
            return self._pool.submit(_synchronize).exception() is None
        except BrokenExecutor:
            return False

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _synchronize() -> None:
    """Raises if an earlier kernel has faulted."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
