"""False alarms of `diff --runs` on an unchanged program, and the least slowdown that it finds."""

import json
from typing import Any

from bench.harness import AS_USER, ROOT, Bench, print_table

UNCHANGED = 40
RUNS = 10
TRIALS, NEEDED = 5, 4
PERCENTS = [5, 10, 15, 20, 30, 50, 100]
# Short runs at a high rate keep the suite within four minutes.
RUN_SECONDS = 0.06
HERTZ = 9973


def calibrate(bench: Bench) -> int:
    """The steps that make a run last RUN_SECONDS."""
    steps = 50_000_000
    bench.make("planted", f"gcc -O2 -g -o $OUT {ROOT}/bench/programs/planted.c")
    return int(steps * RUN_SECONDS / bench.measure(f"./planted {steps} 0").seconds)


def compare(bench: Bench, steps: int, percent: int) -> dict[str, Any]:
    sides = f"--before './planted {steps} 0' --after './planted {steps} {percent}'"
    flags = f"--json --runs {RUNS} --freq {HERTZ} --call-graph none"
    event: dict[str, Any] = json.loads(bench.run(f"{AS_USER}tison diff {flags} {sides}"))["events"][
        0
    ]
    return event


def has_verdict(event: dict[str, Any]) -> bool:
    changes = [event["total"], *(counter["change"] for counter in event["counters"])]
    changes += [entry["self"] for entry in event["entries"]]
    return any(change and change["verdict"] != "cannot tell" for change in changes)


def is_found(bench: Bench, steps: int, percent: int) -> bool:
    """Whether NEEDED of TRIALS comparisons call the planted function slower."""
    found = missed = 0
    while found < NEEDED and missed <= TRIALS - NEEDED:
        entries = compare(bench, steps, percent)["entries"]
        planted = next(entry for entry in entries if entry["keys"]["symbol"] == "planted")
        is_slower = planted["self"]["verdict"] == "slower"
        found, missed = found + is_slower, missed + (not is_slower)
    return found >= NEEDED


def run(bench: Bench) -> None:
    steps = calibrate(bench)
    alarms = sum(has_verdict(compare(bench, steps, 0)) for _ in range(UNCHANGED))
    least = next((f"{it}%" for it in PERCENTS if is_found(bench, steps, it)), "none")
    print(f"{RUNS} runs a side of {1000 * RUN_SECONDS:.0f} ms, at {HERTZ} Hz.\n")
    found = f"Least slowdown of one function in four that is found {NEEDED} times in {TRIALS}"
    rows = [["Unchanged comparisons with any verdict", f"{alarms} of {UNCHANGED}"], [found, least]]
    print_table(["Measure", "Result"], rows)
