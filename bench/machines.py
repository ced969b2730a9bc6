"""Java and node without flags: how many samples have the true callers, and what that costs.

JAVAS and NODES list the programs to try, with spaces between them.
"""

import os
import statistics
from collections.abc import Iterator

from bench import recording, workloads
from bench.harness import AS_USER, ROOT, Bench, print_table

LAYERS = ROOT / "tests/programs/runtimes"


def row(bench: Bench, name: str, layers: str, gaps: str, scope: str) -> list[str]:
    recording.record(bench, "-g", layers)
    chain = "".join(f";{scope}{function}" for function in ["main", "outer", "middle", "inner"])
    lines = [line.rsplit(" ", 1) for line in bench.run("tison collapse ours.data").splitlines()]
    true = sum(int(weight) for stack, weight in lines if chain in stack)
    marks = [f";{scope}outer", "[truncated]", "[perf-"]
    whole = sum(int(weight) for stack, weight in lines if any(mark in stack for mark in marks))

    def share(line: str) -> float:
        return statistics.median(float(bench.run(line)) for _ in range(bench.runs))

    sampled = share(f"rm -f ours.data*; {AS_USER} ./tison record -q -g -o ours.data {gaps}")
    return [name, f"{true / whole:.1%}", f"{sampled - share(gaps):.1%}"]


def rows(bench: Bench) -> Iterator[list[str]]:
    bench.run(f"javac --release 11 -d . {LAYERS}/Layers.java {workloads.PROGRAMS}/Gaps.java")
    bench.run(f"cp {LAYERS}/layers.js {workloads.PROGRAMS}/gaps.js .")
    for java in os.environ.get("JAVAS", "java").split():
        name = bench.run(f"{java} --version").split()[1]
        run = f"{java} -XX:-UsePerfData"
        apart = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Layers::inner"
        yield row(bench, f"Java {name}", f"{run} {apart} Layers", f"{run} Gaps", "Layers.")
    for node in os.environ.get("NODES", "node").split():
        name = bench.run(f"{node} --version").strip()
        yield row(bench, f"node {name}", f"{node} layers.js 5", f"{node} gaps.js", "")


def run(bench: Bench) -> None:
    print_table(["Runtime", "The true chain", "Slowdown"], rows(bench))
