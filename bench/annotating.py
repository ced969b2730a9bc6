"""Annotating every function of a recording."""

from collections.abc import Iterator

from bench import workloads
from bench.harness import RACE_COLUMNS, Bench, print_table


def rows(bench: Bench) -> Iterator[list[str]]:
    python = workloads.cpython(bench)
    programs = {"CPython": python, "CPython, debug build": python.replace("3 ", "3-dbg ", 1)}
    for index, (label, command) in enumerate(programs.items()):
        record = f"record -q -e cpu-clock:u -o $OUT {command}"
        ours = bench.make(f"annotate-{index}.data", f"tison {record}")
        theirs = bench.make(f"annotate-{index}-perf.data", f"perf {record.replace('-q', '-qN')}")
        line = "annotate --stdio -i {} > /dev/null"
        # perf takes minutes, and is stopped at the harness's limit. Only the first row tries all.
        perfs = list(bench.perfs().items())[: 1 if index else None]
        peers = {name: f"{perf} {line.format(theirs)}" for perf, name in perfs}
        work = f"{label}: `annotate --stdio` of all functions"
        yield bench.race(work, f"tison {line.format(ours)}", peers)


def run(bench: Bench) -> None:
    print_table(RACE_COLUMNS, rows(bench))
