#!/usr/bin/env python3
"""Makes the pictures of the browser in docs/, from a real recording in tmux, with Chromium."""

import argparse
import html
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COLUMNS, CELL_WIDTH, CELL_HEIGHT, MARGIN = 100, 9, 19, 10
TEXT, BACKGROUND = "#d8dadf", "#1b1d23"

# Each picture's lines, and the keys that lead to it from the first screen.
PICTURES = {
    "browser-table": (20, ["s", "<"]),
    "browser-flame": (20, ["f", "End"]),
    "browser-annotation": (24, ["s", "a"]),
}


@dataclass(frozen=True)
class Style:
    text: str = TEXT
    background: str = BACKGROUND
    is_bold: bool = False
    is_reversed: bool = False

    def after(self, parameters: str) -> "Style":
        """The style after an SGR sequence."""
        style, codes = self, iter(int(code or 0) for code in parameters.split(";"))
        for code in codes:
            match code:
                case 0:
                    style = Style()
                case 1 | 22:
                    style = replace(style, is_bold=code == 1)
                case 7 | 27:
                    style = replace(style, is_reversed=code == 7)
                case 38 | 39:
                    style = replace(style, text=colour(codes) if code == 38 else TEXT)
                case 48 | 49:
                    style = replace(style, background=colour(codes) if code == 48 else BACKGROUND)
        return style

    def cell(self, character: str) -> str:
        text, background = (self.text, self.background)[:: -1 if self.is_reversed else 1]
        # As a terminal does, blocks fill their cell whatever the font.
        if character == "░":
            background, character = f"color-mix(in srgb,{text} 35%,{background})", " "
        elif "█" <= character <= "▏":
            part = (8 - (ord(character) - ord("█"))) * 12.5
            background, character = f"linear-gradient(90deg,{text} {part}%,{background} 0)", " "
        look = f"color:{text};background:{background};font-weight:{700 if self.is_bold else 400}"
        return f'<span style="{look}">{html.escape(character)}</span>'


def colour(codes: Iterator[int]) -> str:
    """One of xterm's colours from 16 on, from the rest of `38;5;N`."""
    _, index = next(codes), next(codes)
    levels = [0, 95, 135, 175, 215, 255]
    cube = [levels[(index - 16) // place % 6] for place in (36, 6, 1)]
    return "#" + bytes([8 + 10 * (index - 232)] * 3 if index >= 232 else cube).hex()


def page(screen: str) -> str:
    style, cells = Style(), []
    for parameters, character in re.findall(r"\x1b\[([\d;]*)m|(.)", screen, re.DOTALL):
        if character:
            cells.append("<br>" if character == "\n" else style.cell(character))
        else:
            style = style.after(parameters)
    return (
        f'<meta charset="utf-8"><style>body{{margin:{MARGIN}px;background:{BACKGROUND};'
        f'white-space:pre;font:15px/{CELL_HEIGHT}px "DejaVu Sans Mono",monospace}}'
        f"span{{display:inline-block;vertical-align:top;width:{CELL_WIDTH}px}}</style>"
        + "".join(cells)
    )


def capture(folder: Path, command: str, lines: int, keys: list[str]) -> str:
    def tmux(*arguments: str) -> str:
        server = ["tmux", "-u", "-f", "/dev/null", "-S", str(folder / "socket")]
        return subprocess.check_output([*server, *arguments], cwd=folder, text=True)

    shell = f"env -u NO_COLOR LC_ALL=C.UTF-8 TERM=tmux-256color {command}"
    tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(lines), shell)
    try:
        while "quit" not in tmux("capture-pane", "-p"):
            time.sleep(0.1)
        for key in keys:
            tmux("send-keys", key)
            time.sleep(0.2)
        time.sleep(1)
        return tmux("capture-pane", "-p", "-e", "-N")
    finally:
        tmux("kill-server")


def photograph(folder: Path, screen: str, picture: Path) -> None:
    (folder / "page.html").write_text(page(screen))
    width = COLUMNS * CELL_WIDTH + 2 * MARGIN
    height = screen.count("\n") * CELL_HEIGHT + 2 * MARGIN
    flags = ["--headless", "--no-sandbox", "--hide-scrollbars", "--disable-lcd-text"]
    output = [f"--window-size={width},{height}", f"--screenshot={picture}"]
    command = ["chromium", *flags, f"--user-data-dir={folder}/chromium", *output, "page.html"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tison", type=Path, default=ROOT / "target/release/tison")
    tison = parser.parse_args().tison.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        source = ROOT / "tests/programs/particles.c"
        subprocess.run(["gcc", "-O2", "-g", "-o", folder / "particles", source, "-lm"], check=True)
        subprocess.run([tison, "record", "-g", "./particles"], cwd=folder, check=True)
        for name, (lines, keys) in PICTURES.items():
            screen = capture(folder, f"{shlex.quote(str(tison))} report", lines, keys)
            photograph(folder, screen, ROOT / f"docs/{name}.png")


if __name__ == "__main__":
    main()
