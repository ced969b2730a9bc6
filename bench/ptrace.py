"""Sampling where perf events are refused: what it costs, and whether it is true."""

import statistics
from collections.abc import Iterator

from bench import workloads
from bench.harness import AS_USER, Bench, print_table
from bench.overhead import compiled, record

HERTZ = 199
KILLS = 50


def confined(bench: Bench) -> str:
    """The start of a line that runs as an ordinary user in a container."""
    return f"{AS_USER} {compiled(bench, 'refuse')} perf"


def slowdown_rows(bench: Bench) -> Iterator[list[str]]:
    bench.make("gaps.py", f"cp {workloads.PROGRAMS}/gaps.py $OUT")
    loop = "/usr/bin/python3 gaps.py"
    tison = f"rm -f ours.data*; {confined(bench)} ./tison record -q -g -o ours.data"
    gdb = f"gdb -batch -ex bt -p $! >/dev/null 2>&1; sleep {1 / HERTZ:.3f}"
    # py-spy may fail once its command has gone.
    spy = f"py-spy record -r {HERTZ} -f raw -o spy.txt"
    lines = {
        "`tison record -g`": f"{tison} {loop}",
        "`py-spy`": f"{spy} -- {loop} | grep '^[0-9]' || true",
        "`py-spy --native`": f"{spy} --native -- {loop} | grep '^[0-9]' || true",
        "A loop of `gdb -batch -ex bt`": f"{loop} & while [ -e /proc/$! ]; do {gdb}; done",
    }

    def share(line: str) -> float:
        return statistics.median(float(bench.run(line).split()[0]) for _ in range(bench.runs))

    idle = share(loop)
    for name, line in lines.items():
        yield [name, f"{share(line) - idle:.1%}"]
    both = f"sh -c '{loop} >gap & {loop} >>gap; wait'"
    mean = "awk '{ sum += $1 } END { print sum / NR }' gap"
    busy = share(f"rm -f gap; {tison} {both}; {mean}") - share(f"rm -f gap; {both}; {mean}")
    yield ["`tison record -g`, with a loop on each core", f"{busy:.1%}"]


def split_rows(bench: Bench) -> Iterator[list[str]]:
    shapes = {"One thread": "1 8000", "8 threads": "8 16000", "Naps of 3 ms": "2 8000 3000"}
    for name, shape in shapes.items():
        _, summary = record(bench, f"-g {compiled(bench, 'splits')} {shape}", confined(bench))
        folded = [
            line.rsplit(" ", 1) for line in bench.run("tison collapse ours.data").splitlines()
        ]
        heavy, light, total = (
            sum(int(weight) for stack, weight in folded if function in stack)
            for function in [";heavy", ";light", ""]
        )
        covered = total / 1e6 / int(shape.split()[1])
        yield [name, f"{summary.samples:,.0f}", f"{heavy / (heavy + light):.1%}", f"{covered:.1%}"]


def stack_rows(bench: Bench) -> Iterator[list[str]]:
    for name, workload in workloads.WORKLOADS.items():
        bench.run("rm -f ./*.rmeta readme.out")
        _, summary = record(bench, f"-g -F 997 -- {workload(bench)}", confined(bench))
        yield [name, f"{summary.samples:,.0f}", f"{summary.figure('N% of stacks reach'):.1f}%"]


def stopped_after_kills(bench: Bench) -> str:
    kill = (
        "./tison record -q --sampler ptrace -gF9999 -o killed.data -p $target & sleep 0.1$RANDOM; "
        "kill -KILL $!; wait $!; grep -l 'State.*stop' /proc/$target/task/*/status"
    )
    start = f"{compiled(bench, 'splits')} 2 600000 & target=$!"
    line = f"{start}; for _ in $(seq {KILLS}); do {kill}; done"
    return str(len(bench.run(f"{line}; kill $target").splitlines()))


def run(bench: Bench) -> None:
    print_table([f"Sampling CPython at {HERTZ} Hz", "Slowdown"], slowdown_rows(bench))
    print_table(["A 75/25 split", "Samples", "The 75", "Weight, of CPU time"], split_rows(bench))
    print_table(["Program", "Samples", "Whole stacks"], stack_rows(bench))
    print_table(
        ["Kills of tison", "Threads left stopped"], [[str(KILLS), stopped_after_kills(bench)]]
    )
