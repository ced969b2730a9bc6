"""Checks recorded stacks against generated programs whose true stacks are known.

Usage: python3 -m bench.truth TISON SAMPLES. It fails if any stack is wrong.
"""

import itertools
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench import chains
from bench.chains import Function
from bench.harness import AS_USER, Bench, print_table

PERIOD_NANOSECONDS = 250_000
PROGRAMS_AT_LEAST = 5
LONGEST_RUN_SECONDS = 5
# Or a tison that truncates every stack would pass.
LEAST_WHOLE_SHARE = 0.99
LIBRARY_CALLS = {"clock_gettime", "poll", "raise"}
# What lies between `raise` and a handler, in the C library.
SIGNAL_FRAMES = ("raise", "gsignal", "pthread_kill", "restore_rt", "sigreturn", "libc.so", "[vdso")


def true_callers(chain: list[Function], position: int) -> list[str]:
    """The frames above a function, outermost first. A tail call removes its caller."""
    callers = ["drive"]
    for function in chain[:position]:
        if function.call != "tail":
            callers += [function.name] * function.depth
    return callers


def is_true(frames: list[str], is_whole: bool, program: list[list[Function]]) -> bool:
    """Whether a stack, outermost first, can have occurred. It may end in the C library."""
    own = [frame for frame in frames if is_generated(frame)]
    if not own:
        # Only generated functions call these.
        return not is_whole or not LIBRARY_CALLS & set(frames)
    if is_whole and "drive" in frames and not is_root(frames[: frames.index("drive")]):
        return False
    if own[-1] == "drive":
        return own == ["drive"]
    if own[-1] == "nap":
        return own == ["drive", "nap"]

    chain, position = place_of(own[-1], program)
    function = chain[position]
    # A sample can fall at any depth of the innermost function's recursion.
    repeats = own.count(function.name)
    if not is_whole and repeats == len(own):
        truth = own
    else:
        truth = true_callers(chain, position) + [function.name] * repeats
    shown = truth if is_whole else truth[-len(own) :]
    return repeats <= function.depth and own == shown and has_no_stranger(frames, is_whole, program)


def is_root(frames: list[str]) -> bool:
    """Whether these are the frames from the start of a process or a thread to `drive`."""
    if frames[:1] == ["_start"]:
        return len(frames) == 4 and frames[-1] == "main"
    # Without the C library's symbols, only their number tells.
    return len(frames) == 2 and (frames[-1] == "start_thread" or "libc.so" in frames[-1])


def is_generated(frame: str) -> bool:
    return frame in {"drive", "nap"} or (frame.startswith("chain") and frame[-1].isdigit())


def place_of(name: str, program: list[list[Function]]) -> tuple[list[Function], int]:
    number, position = name.removeprefix("chain").split("_")
    return program[int(number)], int(position)


def has_no_stranger(frames: list[str], is_whole: bool, program: list[list[Function]]) -> bool:
    """Whether other code appears above the innermost generated frame only where a signal put it."""
    last = max(index for index, frame in enumerate(frames) if is_generated(frame))
    first = frames.index("drive") if "drive" in frames else 0
    is_in_signal = not is_whole
    for frame in frames[first:last]:
        if frame == "drive":
            is_in_signal = False
        elif is_generated(frame):
            chain, position = place_of(frame, program)
            is_in_signal = chain[position].call in {"signal", "alternate"}
        elif not is_in_signal or not any(part in frame for part in SIGNAL_FRAMES):
            return False
    return True


def is_provable(frames: list[str], program: list[list[Function]]) -> bool:
    own = [frame for frame in frames if is_generated(frame) and frame.startswith("chain")]
    return bool(own) and all(function.is_provable() for function in place_of(own[-1], program)[0])


def check_program(bench: Bench, seed: int, seconds: float) -> Counter[str]:
    program = chains.chains_for(seed)
    for name, text in chains.sources(seed, program).items():
        (bench.folder / name).write_text(text)
    bench.run(" && ".join(chains.build_commands()))
    flags = f"-e task-clock:u -c {PERIOD_NANOSECONDS} --call-graph dwarf,61440 -o chains.data"
    bench.run("rm -f chains.data*")
    perf_map = bench.run(f"{AS_USER} ./tison record {flags} ./chains {seconds}")
    Path(perf_map.strip()).unlink()

    counts: Counter[str] = Counter()
    for line in bench.run("./tison collapse --no-inline -i chains.data").splitlines():
        stack, weight = line.rsplit(" ", 1)
        frames = stack.split(";")[1:]
        if "[unsampled]" in frames:
            continue
        is_whole = frames[0] != "[truncated]"
        if not is_whole:
            frames.pop(0)
        samples = int(weight) // PERIOD_NANOSECONDS
        counts["samples"] += samples
        counts["whole"] += samples * is_whole
        if is_provable(frames, program):
            counts["provable"] += samples
            counts["provable and whole"] += samples * is_whole
        if not is_true(frames, is_whole, program):
            counts["wrong"] += samples
            print(f"seed {seed}: {samples} wrong: {stack[-400:]}", file=sys.stderr)
    return counts


def check(bench: Bench, samples: int) -> bool:
    """Records one program after another until there are that many samples, and prints a table."""
    seconds = min(samples * PERIOD_NANOSECONDS / 1e9 / PROGRAMS_AT_LEAST, LONGEST_RUN_SECONDS)
    counts: Counter[str] = Counter()
    for seed in itertools.count(1):
        found = check_program(bench, seed, seconds)
        counts += found
        if counts["samples"] >= samples or not found["samples"]:
            break
    whole = counts["whole"] / counts["samples"]
    provable = counts["provable and whole"] / counts["provable"]
    columns = ["Programs", "Samples", "Wrong", "Whole", "Whole, of those with tables in one copy"]
    row = [str(seed), f"{counts['samples']:,}", str(counts["wrong"])]
    print_table(columns, [[*row, f"{whole:.1%}", f"{provable:.1%}"]])
    return counts["samples"] >= samples and not counts["wrong"] and provable >= LEAST_WHOLE_SHARE


def run(bench: Bench) -> None:
    check(bench, 1_000_000)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o1777)
        shutil.copy(sys.argv[1], folder / "tison")
        sys.exit(0 if check(Bench(folder, runs=1), int(sys.argv[2])) else 1)


if __name__ == "__main__":
    main()
