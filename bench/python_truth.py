"""Checks Python stacks against programs whose true stacks are known.

Usage: python3 -m bench.python_truth TISON SECONDS LEAST_PERCENT PYTHON...

It fails on any false stack, and if on average under LEAST_PERCENT of samples have Python frames.
Words before `--`, as in `--sampler ptrace -- TISON ...`, are flags for `record`.
"""

import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).parent.parent / "tests/programs/python"
A = "in_a(;native_a)?"
B = "in_b(;native_b)?"
THREADS = f"thread_a(;{A})?|thread_b(;({B}|pure))?"
TASKS = f"both|task_a(;step(;{A})?)?|task_b(;step(;{B})?)?"
# What may stand below each shape's own function.
TRUE_STACKS = {
    "turns": f"pure|{A}|{B}",
    "quick": "left(;left_leaf)?|right(;right_leaf)?",
    "bursts": f"{A}|rest",
    "threads": "",
    "coroutines": TASKS,
    "generators": "produce(;pure)?",
    "callbacks": "native_caller(;pure)?",
    "deep": f"(descend;){{899}}descend;{A}|descend(;descend){{0,899}}",
    "replaced": "<module>|made_a(;native_a)?|made_b(;native_b)?",
    "forked": THREADS,
}
UNKNOWN = "[unknown Python frames]"


@dataclass
class Result:
    with_frames: float
    false_stacks: list[str]
    # The largest difference from the program's own timers, in points.
    error: float


def own_frames(stack: str) -> str:
    """The frames of shapes.py and spin.c, without the loop's timer."""
    frames = [
        it for it in stack.split(";") if it.endswith("(shapes.py)") or it.startswith("native_")
    ]
    names = [frame.removesuffix(" (shapes.py)") for frame in frames]
    return ";".join(name for name in names if not name.startswith("repeat") and name != "<lambda>")


def judge(shape: str, folded: str, timers: str) -> Result:
    true = re.compile(f"(<module>(;{shape}(;({TRUE_STACKS[shape]}))?)?)?|{THREADS}")
    weights: dict[str, int] = {}
    false_stacks = []
    unknown = 0
    for line in folded.splitlines():
        stack, weight = line.rsplit(" ", 1)
        if UNKNOWN in stack or "_PyEval_EvalFrameDefault" in stack:
            unknown += int(weight)
        elif frames := own_frames(stack):
            weights[frames] = weights.get(frames, 0) + int(weight)
            false_stacks += [] if true.fullmatch(frames) else [stack]
    in_shape = sum(weight for stack, weight in weights.items() if stack != "<module>") or 1
    errors = [0.0]
    for name, share in map(str.split, timers.splitlines()):
        part = sum(weight for stack, weight in weights.items() if name in stack.split(";"))
        errors.append(abs(part / in_shape - float(share)))
    known = sum(weights.values())
    return Result(100 * known / max(known + unknown, 1), false_stacks, 100 * max(errors))


def main() -> int:
    words = sys.argv[1:]
    flags = words[: words.index("--")] if "--" in words else []
    tison, seconds, least, *pythons = words[len(flags) + ("--" in words) :]
    has_failed = False
    with tempfile.TemporaryDirectory() as folder:

        def run(*command: str | Path) -> str:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{command}: {done.stderr}")
            return done.stdout

        run("gcc", "-O1", "-shared", "-fPIC", "-o", "libspin.so", PROGRAMS / "spin.c")
        for python in pythons:
            cells = []
            shares = []
            for shape in TRUE_STACKS:
                program = [python, "-B", str(PROGRAMS / "shapes.py"), shape, seconds]
                timers = run(tison, "record", "-g", "--no-code", *flags, "--", *program)
                result = judge(shape, run(tison, "collapse", "--no-inline"), timers)
                error = f" (shares within {result.error:.1f})" if timers else ""
                cells.append(f"{shape} {result.with_frames:.1f}%{error}")
                for stack in result.false_stacks[:3]:
                    print(f"false in {shape}: {stack[-600:]}")
                has_failed |= bool(result.false_stacks)
                shares.append(result.with_frames)
            has_failed |= sum(shares) / len(shares) < float(least)
            print(f"{python}: {', '.join(cells)}", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
