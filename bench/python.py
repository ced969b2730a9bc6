"""What Python's frames cost, beside other profilers of Python."""

import statistics
from collections.abc import Iterator

from bench import recording, workloads
from bench.harness import AS_USER, Bench, print_table

# About the default rate while Python runs.
HERTZ = 200


def rows(bench: Bench) -> Iterator[list[str]]:
    bench.make("gaps.py", f"cp {workloads.PROGRAMS}/gaps.py $OUT")
    loop = "/usr/bin/python3 gaps.py"
    tison = f"rm -f ours.data*; {AS_USER} ./tison record -q -g -o ours.data"
    # The peers may fail once their command has gone.
    figure = "| grep '^[0-9]' || true"
    austin = f"austin -i {10**6 // HERTZ} -o austin.txt"
    lines = {
        "`tison record -g`, at its default rate": f"{tison} {loop}",
        "`py-spy --native`": f"py-spy record -n -r {HERTZ} -f raw -o spy.txt -- {loop} {figure}",
        "austin, which has no native frames": f"{austin} {loop} {figure}",
    }

    def share(line: str) -> float:
        return statistics.median(float(bench.run(line).split()[0]) for _ in range(bench.runs))

    idle = share(loop)
    for name, line in lines.items():
        yield [name, f"{share(line) - idle:.1%}"]
    recording.record(bench, "-g", workloads.cpython(bench))
    yield ["The size of a sample of a real program", f"{recording.bytes_a_sample(bench):.0f} B"]


def run(bench: Bench) -> None:
    print_table([f"Sampling CPython at about {HERTZ} Hz", "Slowdown"], rows(bench))
