"""Best-first search: try each neighbour of the fastest candidate that has some left."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from fusersym.autoschedule.custom import Preferences, Situation, situation
from fusersym.errors import FusersymError, ScheduleError
from fusersym.fused import Fused, fuse
from fusersym.tuning.results import Row, Tuning
from fusersym.tuning.trials import Trials

#: So many of the fastest have their neighbours tried, and are timed again beside the default.
FINALISTS, ROUNDS = 3, 5
#: A gain below this may be noise, so the default stays.
MARGIN = 1.02
#: Pairs whose product matters most, such as a block's size. One doubles as the other halves.
_TRADES = [("threads", x) for x in ("rows", "lines", "unroll", "vectors")] + [("lanes", "unroll")]

#: For each kernel, the settings that are not its defaults.
Changes = tuple[tuple[tuple[str, Any], ...], ...]


def tune(
    function: Callable[..., Any], /, *arrays: Any, device: str | None = None, seconds: float = 30
) -> Tuning:
    """Find the parameters with which a function runs fastest on these arguments.

    It stops within about ``seconds``, or once no neighbour of the fastest few is left. The
    arguments are not changed.
    """
    if not (isinstance(seconds, int | float) and 0 < seconds < float("inf")):
        raise ScheduleError(f"Tuning needs a positive number of seconds, not {seconds!r}.")
    order: Any = "C"
    if isinstance(function, Fused):
        device, order = device or function._device, function._traces.order
        function = function.__wrapped__
    start = time.perf_counter()
    search = _Search(function, arrays, device, order)
    style = "Tuning {bar} {n:.0f} of {total:.0f} s{postfix}"
    with import_module("tqdm.auto").tqdm(
        total=seconds, bar_format=style, leave=False, disable=None
    ) as bar:
        longest, last = 0.0, time.perf_counter()
        while last - start + longest + search.final_cost < seconds and search.try_another():
            longest, last = max(longest, (now := time.perf_counter()) - last), now
            bar.n = min(now - start, seconds)
            bar.set_postfix_str(f"{len(search.rows)} candidates")
    return search.result(start + seconds)


class _Search:
    def __init__(
        self, function: Any, arrays: tuple[Any, ...], device: str | None, order: Any
    ) -> None:
        self._fuse, self._arrays = partial(fuse, function, device=device, order=order), arrays
        default = self._fuse()
        self._trials = Trials(default, arrays, device)
        #: The default settings of each distinct kernel.
        self._defaults: dict[Situation, dict[str, Any]] = {
            situation(x.fusion, x.problem, x.parameters): kernel.parameters
            for kernel in default.kernels(*arrays)
            if (x := kernel._choice)
        }
        self._none: Changes = ((),) * len(self._defaults)
        self._fused: dict[Changes, Fused] = {self._none: default}
        self._seen = set(self._fused)
        self._sources = {frozenset(default._sources)}
        start = time.perf_counter()
        self._times: dict[Changes, float] = {self._none: self._trials.seconds(default)}
        self.final_cost = (time.perf_counter() - start) * (FINALISTS + 1) * ROUNDS
        self.rows = {x: _row(x, t, "right") for x, t in self._times.items()}

    def _fastest(self) -> list[Changes]:
        return sorted(self._times, key=self._times.__getitem__)[:FINALISTS]

    def try_another(self) -> bool:
        near = (x for changes in self._fastest() for x in self._neighbours(changes))
        if (changes := next((x for x in near if x not in self._seen), None)) is None:
            return False
        self._seen.add(changes)
        preferences = Preferences(tuple(zip(self._defaults, changes, strict=True)))
        candidate = self._fuse(scheduler=preferences)
        try:
            candidate.kernels(*self._arrays)
            if (sources := frozenset(candidate._sources)) in self._sources:
                return True
            self._sources.add(sources)
            status = "right" if self._trials.is_right(candidate) else "other values"
        except FusersymError as error:
            status = f"refused: {error}"
        if status == "right":
            self._fused[changes], self._times[changes] = candidate, self._trials.seconds(candidate)
        self.rows[changes] = _row(changes, self._times.get(changes), status)
        return True

    def _neighbours(self, changes: Changes) -> Iterator[Changes]:
        """The last kernel comes first, since earlier ones often only prepare for it."""
        for n, defaults in reversed(list(enumerate(self._defaults.values()))):
            for move in _moves(defaults | dict(changes[n])):
                own = {k: x for k, x in (dict(changes[n]) | move).items() if x != defaults[k]}
                yield *changes[:n], tuple(sorted(own.items())), *changes[n + 1 :]

    def result(self, deadline: float) -> Tuning:
        """The finalists take turns, so that a drift in the machine's speed favours none."""
        samples = {x: list[float]() for x in (self._none, *self._fastest())}
        for _ in range(ROUNDS):
            for changes, own in samples.items():
                own.append(self._trials.seconds(self._fused[changes]))
            if time.perf_counter() > deadline:
                break
        times = {changes: statistics.median(own) for changes, own in samples.items()}
        winner = min(times, key=lambda x: times[x] * (1 if x == self._none else MARGIN))
        rows = self.rows | {x: _row(x, t, "right", finalist=True) for x, t in times.items()}
        first = rows.pop(winner)
        others = sorted(rows.values(), key=lambda x: (not x.finalist, x.seconds or float("inf")))
        best = self._fused[winner]
        kernels = {k.schedule._first_fusion.outline: k for k in best.kernels(*self._arrays)}
        return Tuning([first, *others], best, list(kernels.values()))


def _row(changes: Changes, seconds: float | None, status: str, *, finalist: bool = False) -> Row:
    return Row(tuple(map(dict, changes)), seconds, status, finalist)


def _moves(now: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for name, value in now.items():
        options = [not value] if isinstance(value, bool) else [2 * value, value // 2]
        yield from ({name: x} for x in options if x is False or x)
    for pair in (x for x in _TRADES if set(x) <= now.keys()):
        for more, fewer in pair, pair[::-1]:
            if now[fewer] > 1:
                yield {more: 2 * now[more], fewer: now[fewer] // 2}
