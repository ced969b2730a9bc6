"""Large recordings, and how time grows with each dimension of one."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from bench import workloads
from bench.harness import RACE_COLUMNS, Bench, describe, print_table
from bench.reading import SAMPLES, count, dwarf_recording

# Page faults in each thread, threads, mappings and frames: a shape, and one with ten times as many.
SHAPES = {
    "Samples: 100,000 and 1,000,000": ("100000 1 1 20", "1000000 1 1 20"),
    "Threads of 20 samples: 2,000 and 20,000": ("20 2000 1 20", "20 20000 1 20"),
    "Mappings, with a sample after each: 5,000 and 50,000": ("1 1 5000 20", "1 1 50000 20"),
    "Frames in 100,000 samples: 12 and 120": ("100000 1 1 7", "100000 1 1 115"),
}


def frame_pointer_recording(bench: Bench) -> str:
    """perf's recording of about 5 million samples."""
    flags = "-O -C debuginfo=2 -C force-frame-pointers=yes"
    bench.make("busy-fp", f"rustc {flags} -o $OUT {workloads.PROGRAMS}/busy.rs")
    # Two processes for 69 s of CPU time each.
    work = "prlimit --cpu=69 ./busy-fp 1000000"
    record = "perf record -q -N -e cpu-clock:u -c 25000 -m 8192 -g -o $OUT"
    return bench.make("pointers.data", f"{record} sh -c '{work} & {work}; wait'")


def large_rows(bench: Bench) -> Iterator[list[str]]:
    data = frame_pointer_recording(bench)
    yield bench.reading(f"Rust: {count(bench, data):,} frame-pointer samples", data)
    for flags in ["--no-children -g none", ""]:
        line = f"report --stdio {flags} -i {data} > /dev/null"
        peers = {version: f"{program} {line}" for program, version in bench.perfs().items()}
        yield bench.race(f"`{f'report --stdio {flags}'.strip()}`", f"tison {line}", peers, 60)

    data = dwarf_recording(bench, "huge.data", workloads.cpython(bench), samples=1_000_000)
    yield bench.reading(f"CPython: {count(bench, data):,} DWARF samples", data)
    for command in ["report --stdio", "flamegraph", "script"]:
        cost = bench.measure(f"tison {command} -i {data} > /dev/null")
        yield [f"`{command}`", describe(cost), "", ""]


def growth_rows(bench: Bench) -> Iterator[list[str]]:
    flags = "-O2 -g -pthread -fno-omit-frame-pointer"
    bench.make("shapes", f"gcc {flags} -o $OUT {workloads.PROGRAMS}/shapes.c")
    record = "tison record -q -e page-faults:u -c1 --call-graph fp -m 8192 -o $OUT ./shapes"
    for title, shapes in SHAPES.items():
        files = [bench.make(f"shape-{it.replace(' ', '-')}", f"{record} {it}") for it in shapes]
        yield compared(bench, title, [f"tison report --stdio -i {file}" for file in files])


def core_rows(bench: Bench) -> Iterator[list[str]]:
    """Two processes that share nothing show what this machine's second core is worth."""
    for name, samples in [("cpython.data", SAMPLES), ("huge.data", 1_000_000)]:
        data = dwarf_recording(bench, name, workloads.cpython(bench), samples)
        unwind = f"tison collapse --no-inline -i {data} > /dev/null"
        first, second, both = (f"taskset -c {cores} {unwind}" for cores in ["0", "1", "0,1"])
        # Rounds of all three, since the machine's speed drifts.
        lines = [first, both, f"{first} & {second}; wait"]
        once = replace(bench, runs=1)
        rounds = [[once.measure(line).seconds for line in lines] for _ in range(bench.runs)]
        one, two, apart = (statistics.median(times) for times in zip(*rounds, strict=True))
        ratios = [f"{one / two:.2f}x", f"{2 * one / apart:.2f}x"]
        yield [f"{samples:,}", f"{one:.2f} s", f"{two:.2f} s", *ratios]


def compared(bench: Bench, title: str, lines: list[str]) -> list[str]:
    first, second = (bench.measure(f"{line} > /dev/null") for line in lines)
    return [title, describe(first), describe(second), f"{second.seconds / first.seconds:.1f}x"]


def run(bench: Bench) -> None:
    print_table(RACE_COLUMNS, large_rows(bench))
    print_table(["`report --stdio`", "First", "Second", "Ratio"], growth_rows(bench))
    columns = ["DWARF samples", "One core", "Two cores", "Gain", "Gain of two separate processes"]
    print_table(columns, core_rows(bench))
