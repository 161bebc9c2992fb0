"""Run the cases whose names hold one of the given words, or all of them."""

import argparse
import dataclasses
import importlib
import json
import os
import pkgutil
import sys
from pathlib import Path

for variable in (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
):
    os.environ[variable] = "1"  # one thread each; libraries read these as they load


def duration(seconds):
    return f"{seconds * 1e6:.3g} us" if seconds < 0.9995e-3 else f"{seconds * 1e3:.4g} ms"


def describe(result):
    line = f"{result.name:<58} {duration(result.ours):>9}"
    peers = sorted(result.peers.items(), key=lambda peer: peer[1])
    if peers:
        line += f" {peers[0][1] / result.ours:7.1f}x {peers[0][0]}"
    if result.floor:
        line += f"; {result.ours / result.floor:.1f} floors of {duration(result.floor)}"
    goals = [f"{result.target:g}x"] if result.target else []
    goals += [duration(result.budget)] if result.budget else []
    if goals:
        line += f"; target {' and '.join(goals)}: { {True: 'met', False: 'MISSED', None: 'no peer'}[result.met] }"
    details = [f"{name} {duration(seconds)}" for name, seconds in peers]
    details += [f"{name} left out ({reason})" for name, reason in result.left_out.items()]
    return line + ("\n      " + ", ".join(details) if details else "")


def main():
    import pytest

    import boxcull as bc
    from benchmarks import cases, harness

    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--fresh", action="store_true", help="change the input at every call")
    parser.add_argument("--json", type=Path, help="save the results")
    arguments = parser.parse_args()

    bc.set_num_threads(1)
    results = []
    for module in pkgutil.iter_modules(cases.__path__):
        for case in importlib.import_module(f"{cases.__name__}.{module.name}").cases():
            if not arguments.words or any(word in case.name for word in arguments.words):
                try:
                    results.append(harness.run(case, arguments.fresh))
                    print(describe(results[-1]), flush=True)
                except (pytest.skip.Exception, ImportError) as reason:
                    print(f"{case.name:<58} skipped: {reason}")
    if arguments.json:
        arguments.json.write_text(json.dumps([dataclasses.asdict(result) for result in results], indent=1) + "\n")
    missed = [result.name for result in results if result.met is False]
    print(f"\n{len(results)} cases, {len(missed)} missed" + "".join(f"\n  {name}" for name in missed))
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
