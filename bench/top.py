"""What `top` costs while it shows a busy process."""

import os
import pty
import shlex
import signal
import subprocess
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Bench, FailedError, print_table

LIBRARY = next(Path("/usr/lib").glob("python3.*"))
STEADY = f"/usr/bin/python3 -c 'import tabnanny\nwhile True: tabnanny.check(\"{LIBRARY}\")'"
CHURNING = f"sh -c 'while :; do /usr/bin/python3 -m tabnanny {LIBRARY}/email; done'"
WARM_UP_SECONDS = 4
SECONDS = 10
ENDURANCE_MINUTES = 10


@dataclass(frozen=True)
class Usage:
    at: float
    cpu_seconds: float
    megabytes: float
    peak_megabytes: float

    def cpu_since(self, earlier: "Usage") -> str:
        return f"{(self.cpu_seconds - earlier.cpu_seconds) / (self.at - earlier.at):.1%}"


def usage_after(process: subprocess.Popen[bytes], seconds: float) -> Usage:
    time.sleep(seconds)
    if process.poll() is not None:
        raise FailedError(f"{process.args!r} has ended")
    folder = Path(f"/proc/{process.pid}")
    ticks = (folder / "stat").read_text().rsplit(")", 1)[1].split()[11:15]
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    now, peak = (int(status[key].split()[0]) / 1024 for key in ["VmRSS", "VmHWM"])
    return Usage(time.monotonic(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), now, peak)


def discard(terminal: int) -> None:
    with suppress(OSError):
        while os.read(terminal, 1 << 16):
            pass
    os.close(terminal)


@contextmanager
def on_terminal(bench: Bench, line: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a command on a terminal of its own, and ends it with all that it has started."""
    outer, inner = pty.openpty()
    termios.tcsetwinsize(inner, (40, 120))
    process = subprocess.Popen(
        ["setsid", "--ctty", *shlex.split(line)],
        cwd=bench.folder,
        env=bench.environment() | {"TERM": "xterm"},
        stdin=inner,
        stdout=inner,
        stderr=inner,
    )
    os.close(inner)
    threading.Thread(target=discard, args=[outer], daemon=True).start()
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def rows(bench: Bench) -> Iterator[list[str]]:
    lines = {"`tison top -g`, 499 Hz": "tison top -g", "`tison top`, 997 Hz": "tison top"}
    for program, version in list(bench.perfs().items())[:2]:
        dwarf = f"{program} top --stdio -e cpu-clock --call-graph dwarf"
        lines[f"{version} with DWARF, 4000 Hz"] = dwarf
        lines[f"{version} with DWARF, 499 Hz"] = f"{dwarf} -F 499"
    for name, line in lines.items():
        with (
            on_terminal(bench, STEADY) as target,
            on_terminal(bench, f"{line} -p {target.pid}") as top,
        ):
            try:
                start, end = usage_after(top, WARM_UP_SECONDS), usage_after(top, SECONDS)
                yield [name, end.cpu_since(start), f"{end.peak_megabytes:.0f} MB"]
            except FailedError:
                yield [name, "failed", ""]


def run(bench: Bench) -> None:
    print_table(["Showing a busy CPython", "Share of a core", "Peak memory"], rows(bench))


def endurance_rows(bench: Bench) -> Iterator[list[str]]:
    with (
        on_terminal(bench, CHURNING) as target,
        on_terminal(bench, f"tison top -g -p {target.pid}") as top,
    ):
        last = usage_after(top, 0)
        for minute in range(1, ENDURANCE_MINUTES + 1):
            earlier, last = last, usage_after(top, 60)
            yield [str(minute), last.cpu_since(earlier), f"{last.megabytes:.1f} MB"]


def endurance(bench: Bench) -> None:
    columns = ["Minute of `top -g`, one CPython after another", "Share of a core", "Memory"]
    print_table(columns, endurance_rows(bench))
