"""The size of `report --html` for a million samples, and how soon Chromium shows it."""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench import browsing
from bench.harness import Bench, FailedError, describe, print_table

NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
OPENING = f"""(async () => {{
    while (!performance.getEntriesByName("shown").length) await {NEXT_FRAME};
    await {NEXT_FRAME};
    return performance.now();
}})()"""
# In order, each as the fragment of the URL that it leads to.
STEPS = {
    "Choose a time": "time=10-60",
    "Search": "time=10-60&search=step_1",
    "Invert": "mode=inverted",
    "Open the table": "view=table",
}


class Tab:
    """A page in headless Chromium, over its debugging pipe."""

    def __init__(self, browser: subprocess.Popen[bytes]) -> None:
        assert browser.stdin
        assert browser.stdout
        self.requests, self.replies = browser.stdin, browser.stdout
        self.unread = b""
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        self.session = {"sessionId": session}

    def call(self, method: str, **params: object) -> dict[str, Any]:
        request = {"id": 1, "method": method, "params": params} | self.session
        self.requests.write(json.dumps(request).encode() + b"\0")
        while True:
            while b"\0" not in self.unread:
                if not (more := self.replies.read(1 << 20)):
                    raise FailedError("Chromium has ended")
                self.unread += more
            message, self.unread = self.unread.split(b"\0", 1)
            if "id" in (reply := json.loads(message)):
                return dict(reply["result"])

    def milliseconds(self, script: str) -> float:
        reply = self.call("Runtime.evaluate", expression=script, awaitPromise=True)
        return float(reply["result"]["value"])


@contextmanager
def chromium() -> Iterator[Tab]:
    flags = ["--headless", "--remote-debugging-pipe", "--disable-gpu", "--window-size=1280,900"]
    flags += ["--no-first-run", "--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    # Chromium reads requests from descriptor 3, and writes replies to 4.
    shell = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [*shell, *flags, f"--user-data-dir={profile}"]
        # It ends when its pipe is closed.
        with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
            yield Tab(browser)


def visit(tab: Tab, page: Path) -> list[float]:
    """The milliseconds to the first flame graph, and then those of each step."""
    tab.call("Page.navigate", url="about:blank")
    tab.call("Page.navigate", url=page.as_uri())
    times = [tab.milliseconds(OPENING)]
    for fragment in STEPS.values():
        step = f"location.hash = '{fragment}'; await {NEXT_FRAME}"
        timed = f"const start = performance.now(); {step}; return performance.now() - start"
        times.append(tab.milliseconds(f"(async () => {{ {timed} }})()"))
    return times


def run(bench: Bench) -> None:
    recording, page = browsing.many_stacks(bench), bench.folder / "page.html"
    writing = bench.measure(f"tison report -i {recording} --html {page.name}")
    rows = [["Write the page", describe(writing)], ["Size", f"{page.stat().st_size / 1e6:.1f} MB"]]
    if bench.has("chromium"):
        with chromium() as tab:
            visits = [visit(tab, page) for _ in range(bench.runs)]
        for name, times in zip(["Open", *STEPS], zip(*visits, strict=True), strict=True):
            rows.append([f"{name}, in Chromium", f"{statistics.median(times):.0f} ms"])
    print_table([f"{browsing.SAMPLES:,} samples in 150,000 stacks", "Median"], rows)
