"""What Python's frames cost, beside other profilers of Python."""

import statistics
from collections.abc import Iterator

from bench import recording, workloads
from bench.harness import AS_USER, Bench, print_table

# About the default rate while Python runs.
HERTZ = 100


def rows(bench: Bench) -> Iterator[list[str]]:
    bench.make("gaps.py", f"cp {workloads.PROGRAMS}/gaps.py $OUT")
    loop = "/usr/bin/python3 gaps.py"
    tison = f"rm -f ours.data*; {AS_USER} ./tison record -q -g -o ours.data"
    # The peers may fail once their command has gone.
    figure = "| grep '^[0-9]' || true"
    austin = f"austin -t 2s -i {10**6 // HERTZ} -o austin.txt"
    lines = {
        "`tison record -g`, at its default rate": f"{tison} {loop}",
        "`py-spy --native`": f"py-spy record -n -r {HERTZ} -f raw -o spy.txt -- {loop} {figure}",
        "austin, which has no native frames": f"{austin} {loop} {figure}",
    }

    def slowdown(line: str) -> float:
        """The machine's own noise drifts, so each run has a bare one beside it."""
        pairs = [(bench.run(line).split(), bench.run(loop)) for _ in range(bench.runs)]
        return statistics.median(float(words[0]) - float(bare) for words, bare in pairs if words)

    for name, line in lines.items():
        yield [name, f"{slowdown(line):.1%}"]
    recording.record(bench, "-g", workloads.cpython(bench))
    yield ["The size of a sample of a real program", f"{recording.bytes_a_sample(bench):.0f} B"]


def run(bench: Bench) -> None:
    print_table([f"Sampling CPython at about {HERTZ} Hz", "Slowdown"], rows(bench))
