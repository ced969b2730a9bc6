#!/usr/bin/env python3
"""Writes crates/events/tables from the Linux source, taking only names and encodings.

Usage: event_tables.py LINUX_SOURCE     (scripts/get-perf source unpacks Debian's newest)
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

TABLES = Path(__file__).resolve().parent.parent / "crates/events/tables"
X86 = [
    *(f"amdzen{generation}" for generation in range(2, 6)),
    *["skylake", "skylakex", "cascadelakex", "icelake", "icelakex"],
    *["sapphirerapids", "emeraldrapids", "graniterapids", "alderlake", "alderlaken"],
]
# Each table's folder and MIDR. The N2 shares the V2's folder, but not its pipeline.
ARM = {
    "neoverse-n1": ("arm/neoverse-n1", "0x00000000410fd0c0"),
    "neoverse-v1": ("arm/neoverse-v1", "0x00000000410fd400"),
    "neoverse-v2": ("arm/neoverse-n2-v2", "0x00000000410fd4f0"),
}
FIELDS = {
    "UMask": "umask",
    "CounterMask": "cmask",
    "Invert": "inv",
    "EdgeDetect": "edge",
    "AnyThread": "any",
}
REGISTERS = {0x1A6: "offcore_rsp", 0x1A7: "offcore_rsp", 0x3F6: "ldlat", 0x3F7: "frontend"}
# Intel's tables give the fixed counters made-up codes, which older kernels do not know.
FIXED = {
    "inst_retired.any": "event=0xc0",
    "cpu_clk_unhalted.thread": "event=0x3c",
    "cpu_clk_unhalted.core": "event=0x3c",
    "cpu_clk_unhalted.thread_any": "event=0x3c,any=0x1",
    "cpu_clk_unhalted.ref": "event=0x0,umask=0x3",
}

Event = dict[str, str]


def objects(folder: Path) -> Iterator[Event]:
    for file in sorted(folder.glob("*.json")):
        content = json.loads(file.read_text())
        if isinstance(content, list):
            yield from content


def number(event: Event, key: str) -> int:
    """Of several values, the kernel finds the others from the first."""
    return int(event.get(key, "0").split(",")[0], 0)


def terms(event: Event) -> str:
    values = {term: number(event, key) for key, term in FIELDS.items()}
    if register := number(event, "MSRIndex"):
        values[REGISTERS[register]] = number(event, "MSRValue")
    rest = "".join(f",{term}={value:#x}" for term, value in values.items() if value)
    return f"event={number(event, 'EventCode'):#x}{rest}"


def lines(folder: Path, architecture: Path) -> list[str]:
    standard = {e["EventName"].lower(): e for e in objects(architecture) if "EventName" in e}
    found = {}
    for own in objects(folder):
        event = standard.get(own.get("ArchStdEvent", "").lower(), {}) | own
        name, unit = event.get("EventName", "").lower(), event.get("Unit", "")
        if name and unit in ("", "cpu_core", "cpu_atom"):
            deprecated = "deprecated" if number(event, "Deprecated") else ""
            words = [name, FIXED.get(name) or terms(event), unit, deprecated]
            found[name, unit] = " ".join(filter(None, words))
    return sorted(found.values())


def x86_patterns(architecture: Path) -> Iterator[str]:
    """In the map's order. A CPU without a table must be listed if a later line would match it."""
    for line in (architecture / "mapfile.csv").read_text().splitlines()[1:]:
        pattern, _version, folder, _kind = line.split(",")
        if folder in X86 or folder == "amdzen1":
            yield f"{folder} {pattern}"


def write(name: str, content: list[str]) -> None:
    heading = "# Written by scripts/event_tables.py; do not edit."
    (TABLES / f"{name}.txt").write_text("\n".join([heading, *content, ""]))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    root = Path(sys.argv[1]) / "tools/perf/pmu-events/arch"
    if not root.is_dir():
        sys.exit(f"{root} is missing; give the top folder of the Linux source")
    for name in X86:
        write(name, lines(root / "x86" / name, root / "x86"))
    for name, (folder, _) in ARM.items():
        write(name, lines(root / "arm64" / folder, root / "arm64"))
    arm_patterns = [f"{name} {midr}" for name, (_, midr) in ARM.items()]
    write("cpus", [*x86_patterns(root / "x86"), *arm_patterns])


if __name__ == "__main__":
    main()
