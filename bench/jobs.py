"""Reading a large job, made of copies of eight real recordings."""

import shutil
from collections.abc import Iterator

from bench import workloads
from bench.harness import Bench, describe, print_table

REAL_RANKS = 8
SAMPLES = 10_000


def real_ranks(bench: Bench) -> str:
    """CPython, recorded as ranks record, for about 10,000 samples each."""
    python = workloads.cpython(bench)
    hertz = round(SAMPLES / bench.measure(python).seconds)
    launch = f"OMPI_COMM_WORLD_RANK=$rank OMPI_COMM_WORLD_SIZE={REAL_RANKS} PMIX_NAMESPACE=bench"
    record = f"{launch} tison record -q -g --user-callchains -F {hertz} -o $OUT -- {python}"
    return bench.make("real.data", f"for rank in $(seq 0 {REAL_RANKS - 1}); do {record}; done")


def job(bench: Bench, ranks: int) -> str:
    """A reader takes a file's rank from its name."""
    real = sorted((bench.folder / real_ranks(bench)).iterdir())
    folder = bench.folder / f"job-{ranks}.data"
    if not folder.exists():
        folder.mkdir()
        for rank in range(ranks):
            shutil.copy(real[rank % len(real)], folder / f"bench.rank-{rank}.data")
    return folder.name


def rows(bench: Bench) -> Iterator[list[str]]:
    small, large = job(bench, 102), job(bench, 1024)
    samples = int(bench.run(f"tison script -F tid -i {real_ranks(bench)} | grep -vc '^#'"))
    yield ["Samples in a rank", f"{samples // REAL_RANKS:,}", "", ""]
    for work, line in [
        ("`report`", "tison report -i JOB > /dev/null"),
        ("`report --ranks`", "tison report --ranks -i JOB > /dev/null"),
        ("`merge`", "tison merge JOB -o job.tison"),
    ]:
        few, many = (bench.measure(line.replace("JOB", folder)) for folder in [small, large])
        yield [work, describe(few), describe(many), f"{many.seconds / few.seconds:.1f}x"]
    size = (bench.folder / "job.tison").stat().st_size / 2**20
    merged = describe(bench.measure("tison report --ranks -i job.tison > /dev/null"))
    yield [f"`report --ranks` of the merged file, of {size:.1f} MB", "", merged, ""]


def run(bench: Bench) -> None:
    print_table(["Work", "102 ranks", "1,024 ranks", "Ratio"], rows(bench))
