"""Running commands, timing them, and printing tables."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache/perf-peers"))
PERFS = ["perfnew", "perf612", "perf"]
TIMED_OUT = 124
AS_USER = "setpriv --reuid=65534 --regid=65534 --clear-groups " if os.geteuid() == 0 else ""


class FailedError(Exception):
    """A command that did not succeed."""


class TooSlowError(FailedError):
    """A command that was stopped at its time limit."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_megabytes: float


@dataclass(frozen=True)
class Bench:
    """A scratch folder that any user may write to, with tison in it."""

    folder: Path
    runs: int

    def environment(self) -> dict[str, str]:
        path = [str(self.folder), f"{PEERS}/release/bin", f"{PEERS}/bin", os.environ["PATH"]]
        return os.environ | {"PATH": os.pathsep.join(path), "LC_ALL": "C", "DEBUGINFOD_URLS": ""}

    def has(self, program: str) -> bool:
        found = shutil.which(program, path=self.environment()["PATH"]) is not None
        if not found:
            print(f"{program} is missing, so its rows are left out", file=sys.stderr)
        return found

    def perfs(self) -> dict[str, str]:
        """Each perf that is installed, with its version."""
        found = (program for program in PERFS if self.has(program))
        return {
            program: "perf " + ".".join(self.run(f"{program} version").split()[-1].split(".")[:2])
            for program in found
        }

    def run(self, line: str) -> str:
        """Runs a shell line and returns its standard output."""
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            cwd=self.folder,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode == TIMED_OUT:
            raise TooSlowError(line)
        if done.returncode:
            raise FailedError(f"{line}: {done.stderr.decode(errors='replace')[-500:]}")
        return done.stdout.decode(errors="replace")

    def make(self, name: str, line: str) -> str:
        """Makes an input once. The line writes to $OUT."""
        if not (self.folder / name).exists():
            self.run(f"OUT={name}.part; rm -rf $OUT; {line}; mv $OUT {name}")
        return name

    def measure(self, line: str, limit: float = 600) -> Cost:
        """A line's median time less a shell's start, and the peak memory of its largest process."""
        start = self.shell_start
        seconds = self.timed(line, limit) - start
        return Cost(seconds, int((self.folder / "peak").read_text().split()[-1]) / 1024)

    @cached_property
    def shell_start(self) -> float:
        return min(self.timed(":", 60) for _ in range(5))

    def timed(self, line: str, limit: float) -> float:
        times: list[float] = []
        # A run of many seconds varies little, and repeating it would take most of the benchmark.
        while len(times) < self.runs and sum(times) < 4:
            start = time.perf_counter()
            # GNU time forks from a small process, so the peak is not this interpreter's.
            shell = f"timeout {limit:.3f} bash -o pipefail -c {shlex.quote(line)}"
            self.run(f"command time -f %M -o peak {shell}")
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def reading(self, what: str, name: str) -> list[str]:
        """A row with the time that merely reading a file takes."""
        megabytes = (self.folder / name).stat().st_size / 1e6
        cost = describe(self.measure(f"cat {name} > /dev/null"))
        return [f"**{what}, {megabytes:,.1f} MB**", "", f"`cat`: {cost}", ""]

    def race(self, work: str, ours: str, peers: dict[str, str], longest: int = 30) -> list[str]:
        """A row that sets tison's line beside the fastest of the peers' lines."""
        cost = self.measure(ours)
        costs: dict[str, Cost] = {}
        failures = []
        for name, line in peers.items():
            # Only the fastest counts, so a peer is stopped once it has lost.
            limit = min((peer.seconds + 1 for peer in costs.values()), default=longest)
            try:
                costs[name] = self.measure(line, limit)
            except TooSlowError:
                pass
            except FailedError as error:
                failures.append(name)
                print(f"{name} failed: {error}", file=sys.stderr)
        if not costs:
            if len(failures) == len(peers):
                return [work, describe(cost), "no peer ran", ""]
            ratio = f"over {longest / cost.seconds:.0f}x"
            return [work, describe(cost), f"over {longest} s", ratio]
        name, best = min(costs.items(), key=lambda peer: peer[1].seconds)
        ratio = f"{best.seconds / cost.seconds:.1f}x"
        return [work, describe(cost), f"{name}: {describe(best)}", ratio]


RACE_COLUMNS = ["Work", "tison", "Fastest peer", "Ratio"]


def describe(cost: Cost) -> str:
    time = f"{cost.seconds:.2f} s" if cost.seconds >= 0.1 else f"{cost.seconds * 1000:.1f} ms"
    return f"{time}, {cost.peak_megabytes:.0f} MB"


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("| " + " | ".join(columns) + " |")
    print("|" + "---|" * len(columns), flush=True)
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
    print()
