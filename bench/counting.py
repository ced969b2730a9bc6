"""What `stat` adds to a command that does nothing."""

import os
import shutil
import statistics
import time

from bench.harness import Bench, print_table

# A run takes milliseconds, so it is repeated more often than the others.
RUNS_FOR_EACH = 20
# Any machine can look up Zen 4's tables. The event is encoded and then tried.
TABLE_EVENT = "PERF_CPUID=AuthenticAMD-25-11-1", "stat -e fp_ret_sse_avx_ops.all true"


def cost(bench: Bench, program: str, arguments: str, setting: str = "") -> str:
    """The median time, taken without a shell, which would cost as much, and the peak memory."""
    environment = bench.environment() | dict([setting.split("=")] if setting else [])
    path = shutil.which(program, path=environment["PATH"]) or program
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    times = []
    for _ in range(bench.runs * RUNS_FOR_EACH):
        start = time.perf_counter()
        pid = os.posix_spawn(path, [program, *arguments.split()], environment, file_actions=quiet)
        if os.waitpid(pid, 0)[1]:
            return "fails"
        times.append(time.perf_counter() - start)
    bench.run(f"{setting} command time -f %M -o peak {program} {arguments}")
    megabytes = int((bench.folder / "peak").read_text()) / 1024
    return f"{1000 * statistics.median(times):.1f} ms, {megabytes:.1f} MB"


def run(bench: Bench) -> None:
    programs = {"tison": "tison"} | bench.perfs()
    lines = [("", "stat true"), ("", "stat -ddd true"), TABLE_EVENT]
    rows = (
        [f"`{arguments}`", *(cost(bench, program, arguments, setting) for program in programs)]
        for setting, arguments in lines
    )
    print_table(["Command", *programs.values()], rows)
