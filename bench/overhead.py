"""What sampling costs the target, and whether the samples add up under stress."""

import json
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from bench import workloads
from bench.harness import AS_USER, ROOT, Bench, print_table

TEST_PROGRAMS = ROOT / "tests/programs"
SECONDS = 4


@dataclass(frozen=True)
class Summary:
    """The figures that `record` prints."""

    text: str

    def figure(self, pattern: str) -> float:
        found = re.search(pattern.replace("N", r"([\d.]+)"), self.text)
        if found is None:
            raise ValueError(f"no {pattern!r} in {self.text}")
        return float(found[1])

    @property
    def samples(self) -> float:
        return self.figure(r"\(N samples\)")

    @property
    def lost(self) -> float:
        return self.figure(r"N lost\.")


def compiled(bench: Bench, name: str) -> str:
    own = workloads.PROGRAMS / f"{name}.c"
    source = own if own.exists() else TEST_PROGRAMS / f"{name}.c"
    return "./" + bench.make(name, f"gcc -O2 -g -pthread -o $OUT {source}")


def record(bench: Bench, arguments: str, user: str = AS_USER) -> tuple[str, Summary]:
    """The command's output, and the summary."""
    output = bench.run(f"rm -f ours.data*; {user} ./tison record -o ours.data {arguments} 2>said")
    return output, Summary((bench.folder / "said").read_text())


def interrupted(bench: Bench, line: str) -> float:
    """The median of what `interruptions` prints at the end of a line, in percent."""
    return 100 * statistics.median(float(bench.run(line)) for _ in range(min(bench.runs, 3)))


def budget_rows(bench: Bench) -> Iterator[list[str]]:
    loop = f"{compiled(bench, 'interruptions')} 4 {SECONDS} 8"
    idle = interrupted(bench, loop)
    for flags in ["-F max", "-F max -g"]:
        for budget in [1, 2, 5]:
            output, summary = record(bench, f"{flags} --overhead {budget} {loop}")
            yield [
                f"`{flags} --overhead {budget}`",
                f"{summary.figure('N Hz'):,.0f} Hz",
                f"{summary.figure('overhead: N%'):.1f}%",
                f"{summary.figure('N% in tison'):.1f}%",
                f"{100 * float(output) - idle:.1f}%",
            ]


def slowdown_rows(bench: Bench) -> Iterator[list[str]]:
    perfs = bench.perfs()
    for copy, depth in [(8192, 4), (61440, 56)]:
        loop = f"{compiled(bench, 'interruptions')} 1 {SECONDS / 2} {depth}"
        idle = interrupted(bench, loop)
        flags = f"-q -e task-clock -F 997 --call-graph dwarf,{copy}"
        ours = interrupted(bench, f"tison record {flags} -o slow.data {loop}")
        theirs = [
            interrupted(bench, f"{perf} record -N {flags} -o slow.data {loop}") for perf in perfs
        ]
        best = f"{min(theirs) - idle:.2f}%" if theirs else "no peer ran"
        yield [f"997 Hz, {copy // 1024} KB copy, {depth} KB stack", f"{ours - idle:.2f}%", best]


def attached(bench: Bench, flags: str, crowd: str) -> tuple[str, Summary]:
    """Attaches once the threads exist, and lets them start once the recording has."""
    output = bench.run(
        "rm -f go ready ours.data*; mkfifo go; "
        f"{crowd} <go >ready & target=$!; exec 3>go; until [ -s ready ]; do sleep 0.05; done; "
        f"./tison record {flags} -o ours.data -p $target 2>said 3>&- & recorder=$!; "
        "until [ -e ours.data ] || ! kill -0 $recorder; do sleep 0.05; done; exec 3>&-; "
        "wait $recorder && cat ready"
    )
    return output, Summary((bench.folder / "said").read_text())


def count_rows(bench: Bench) -> Iterator[list[str]]:
    crowd = compiled(bench, "crowd")
    threads, hertz = f"{crowd} threads 2000 5000", 9973
    flags = f"-e task-clock -F {hertz}"
    processes = f"{flags} {crowd} processes 10000"
    runs = {
        "2,000 threads of 5 ms, launched": partial(record, bench, f"{flags} {threads}", ""),
        "The same, attached to": partial(attached, bench, flags, threads),
        "10,000 processes of 1 ms": partial(record, bench, f"{processes} 1000", ""),
    }
    for name, make in runs.items():
        output, summary = make()
        missed = json.loads(bench.run("tison report --json -i ours.data"))["quality"]["missed"]
        due, taken = float(output.split()[-1]) * hertz, summary.samples + summary.lost
        yield [
            f"{name}, at {hertz} Hz",
            f"{summary.samples:,.0f}",
            f"{summary.lost:,.0f}",
            f"{taken / due:.1%}",
            "not known" if missed is None else f"{missed:,}; {(taken + missed) / due:.1%}",
        ]


def burst_rows(bench: Bench) -> Iterator[list[str]]:
    for arguments in [
        f"-F max -g {compiled(bench, 'split')} 2000",
        f"-e page-faults -c1 -g {compiled(bench, 'page_faults')} 200000",
    ]:
        summaries = [record(bench, arguments, user)[1] for user in [AS_USER, ""]]
        shares = [f"{it.lost / (it.samples + it.lost):.1%}" for it in summaries]
        yield [f"`{arguments.split(' ./')[0]}`", *shares]


def lockstep_rows(bench: Bench) -> Iterator[list[str]]:
    for flags, hertz in [
        ("", 3989),
        ("-g", 997),
        ("-F 1000", 1000),
        ("-F 1000 --strict-freq", 1000),
    ]:
        record(bench, f"-e task-clock {flags} {compiled(bench, 'lockstep')} {hertz} 2 1500")
        weights = {"heavy": 0, "light": 0}
        for line in bench.run("tison script -G -F period,ip,sym -i ours.data").splitlines():
            period, _, function = line.split(maxsplit=2)
            if function in weights:
                weights[function] += int(period)
        share = weights["heavy"] / sum(weights.values())
        yield [f"`{flags}`" if flags else "None", f"1/{hertz} s", f"{share:.1%}"]


def run(bench: Bench) -> None:
    columns = ["Four threads", "Mean rate", "Estimated", "Of that, in tison", "Interruptions"]
    print_table(columns, budget_rows(bench))
    print_table(["The target's slowdown", "tison", "Best perf"], slowdown_rows(bench))
    columns = ["Target", "Samples", "Lost", "Both, of CPU time x rate", "Missed; all three"]
    print_table(columns, count_rows(bench))
    print_table(["Burst", "Lost: ordinary user", "Lost: this user"], burst_rows(bench))
    print_table(["Flags", "The program's cycle", "Share of a 75% function"], lockstep_rows(bench))


def endurance(bench: Bench, minutes: int = 10) -> None:
    """The recorder's memory each minute, while bursts of threads and processes keep starting."""
    work = f"{workloads.cpython(bench)}; {compiled(bench, 'crowd')} threads 50 2000; sleep 6"
    (bench.folder / "endure").write_text(
        f"for minute in $(seq {minutes}); do\n"
        "  end=$((SECONDS + 60))\n"
        f"  while [ $SECONDS -lt $end ]; do {work}; done >/dev/null\n"
        "  grep -h VmRSS /proc/$PPID/status\n"
        "done\n"
    )
    output, summary = record(bench, "-g -F 5003 bash endure")
    sizes = [int(line.split()[1]) / 1024 for line in output.splitlines()]
    columns = ["Samples", "Lost", "Memory after each minute, in MB"]
    row = [
        f"{summary.samples:,.0f}",
        f"{summary.lost:,.0f}",
        ", ".join(f"{size:.0f}" for size in sizes),
    ]
    print_table(columns, [row])
