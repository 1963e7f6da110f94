"""`python -m tests.everyday [names]` counts the functions that run unchanged."""

import argparse
import time
from collections import Counter

import fusersym as fs

from . import CASES, outcome


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.everyday")
    parser.add_argument("names", nargs="*", help="functions or fields (default: all)")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("-v", "--verbose", action="store_true", help="list the right ones too")
    options = parser.parse_args()
    names = set(options.names)
    if unknown := names - {name for c in CASES.values() for name in (c.name, c.field)}:
        parser.error(f"no such function or field: {', '.join(sorted(unknown))}")
    chosen = [c for c in CASES.values() if not names or names & {c.name, c.field}]

    print(fs.__file__)
    counts = Counter(right=0, wrong=0, refused=0, error=0)
    for c in chosen:
        start = time.perf_counter()
        result = outcome(c, options.device)
        counts[result.partition(":")[0]] += 1
        if options.verbose or result != "right":
            print(f"{c.field:9}{c.name:26}{time.perf_counter() - start:6.1f} s", result, flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in counts.items()), "of", len(chosen))


if __name__ == "__main__":
    main()
