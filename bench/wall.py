"""What a wall-clock profile costs."""

import os
from collections.abc import Iterator

from bench import workloads
from bench.harness import AS_USER, Bench, print_table

SECONDS = 30
RECORD = f"{AS_USER} ./tison record -q --wall -o wall.data"


def idle_rows(bench: Bench) -> Iterator[list[str]]:
    """The recorder's start is left out."""
    look = "echo $(cut -d' ' -f14,15 /proc/$!/stat) $(stat -c%s wall.data)"
    line = (
        f"rm -f wall.data*; {AS_USER} ./waits idle & target=$!; sleep 1; {RECORD} -p $target & "
        f"sleep 3; {look}; sleep {SECONDS}; {look}; kill $target; wait $!"
    )
    first, last = ([int(word) for word in row.split()] for row in bench.run(line).splitlines())
    seconds = (sum(last[:2]) - sum(first[:2])) / os.sysconf("SC_CLK_TCK")
    yield ["1,000 idle threads: the recorder's share of a core", f"{seconds / SECONDS:.1%}"]
    yield ["The same: written in a minute", f"{(last[2] - first[2]) * 60e-6 / SECONDS:.2f} MB"]


def switch_rows(bench: Bench) -> Iterator[list[str]]:
    timed = f"rm -f wall.data*; command time -f '%e %M' -o cost {RECORD}"
    line = f"{timed} taskset -c 0 ./waits switch 5; cat cost"
    switches, seconds, kilobytes = map(float, bench.run(line).split())
    rate = f"{switches / seconds:,.0f} switches a second"
    yield [f"{rate}: the recorder's peak memory", f"{kilobytes / 1024:.0f} MB"]


def run(bench: Bench) -> None:
    bench.make("waits", f"gcc -O2 -pthread -o $OUT {workloads.PROGRAMS}/waits.c")
    print_table(["`record --wall`", "tison"], [*idle_rows(bench), *switch_rows(bench)])
