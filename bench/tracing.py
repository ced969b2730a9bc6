"""Decoding an Intel PT trace of 100 million instructions: a stepped loop, repeated."""

from collections.abc import Iterator

from bench.harness import RACE_COLUMNS, ROOT, Bench, print_table

PROGRAMS = ROOT / "tests/programs/pt"
INSTRUCTIONS = 100_000_000
# The work, tison's arguments, and those that give perf the same work.
RACES = [
    ("`script --itrace=b`", "script --itrace=b", "script --itrace=b"),
    (
        "`report --stdio`, which is perf's `--itrace=i1ig`",
        "report --stdio",
        "report --stdio --itrace=i1ig",
    ),
    (
        "`report --stdio --itrace=i100usg`",
        "report --stdio --itrace=i100usg",
        "report --stdio --itrace=i100usg",
    ),
]


def trace(bench: Bench) -> str:
    """The program is static: perf loses its way in a library whose debug file it has read."""
    bench.make("pt-stepper", f"gcc -O2 -o $OUT {PROGRAMS}/stepper.c")
    bench.make("pt-encoder", f"gcc -O2 -o $OUT {PROGRAMS}/encoder.c")
    bench.make("pt-traced", f"gcc -O2 -g -static -o $OUT {PROGRAMS}/{{traced,library}}.c")
    steps = bench.make("pt.steps", "./pt-stepper $OUT entry ./pt-traced 20")
    return bench.make("pt.data", f"./pt-encoder $OUT tsc,mtc,repeat={INSTRUCTIONS} {steps}")


def rows(bench: Bench) -> Iterator[list[str]]:
    data = trace(bench)
    yield bench.reading(f"{INSTRUCTIONS:,} instructions", data)
    for work, ours, theirs in RACES:
        line = f"{{}} -i {data} > /dev/null"
        peers = {name: f"{perf} {line.format(theirs)}" for perf, name in bench.perfs().items()}
        yield bench.race(work, f"tison {line.format(ours)}", peers)


def run(bench: Bench) -> None:
    print_table(RACE_COLUMNS, rows(bench))
