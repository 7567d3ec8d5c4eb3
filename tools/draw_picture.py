"""Draws the README's picture, from what the doctor says of a captured lab environment.

python tools/draw_picture.py docs/check.svg
"""

import sys
from html import escape
from pathlib import Path

from envdoctor.api.checking import check_snapshot
from envdoctor.api.examine import Request, examine
from envdoctor.model.settings import Settings, WantedMachine
from envdoctor.render.styles import line
from envdoctor.render.text import report_lines

SNAPSHOT = Path(__file__).parents[1] / "snapshots" / "torch-cu124-nvjitlink-on-path.json"
COLOURS = {"red": "#ff7b72", "yellow": "#e3b341", "blue": "#79c0ff", "green": "#7ee787", "dim": "#8b949e"}
COLUMNS, COLUMN, ROW, MARGIN = 104, 8.4, 19, 16


def pieces(row, y):
    column = 0
    for text, style in row:
        colour = next((COLOURS[word] for word in style.split() if word in COLOURS), "#e6edf3")
        weight = ' font-weight="bold"' * ("bold" in style)
        if text.strip():
            place = f'x="{MARGIN + column * COLUMN:.1f}" y="{y}" textLength="{len(text) * COLUMN:.1f}"'
            yield f'<text {place} fill="{colour}"{weight}>{escape(text).replace(" ", "&#160;")}</text>'
        column += len(text)


def main(output):
    report = check_snapshot(examine(Request(str(SNAPSHOT))), Settings((WantedMachine("", "550", "A100"),)))
    rows = [line("$ envdoctor check --driver 550 --gpu A100"), *report_lines(report, COLUMNS, False, None)]
    width, height = round(COLUMNS * COLUMN) + 2 * MARGIN, len(rows) * ROW + 2 * MARGIN
    texts = "\n".join(text for number, row in enumerate(rows) for text in pieces(row, MARGIN + 14 + number * ROW))
    Path(output).write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="monospace" '
        f'font-size="14">\n<rect width="100%" height="100%" rx="8" fill="#0d1117"/>\n{texts}\n</svg>\n',
        encoding="utf-8",
    )


if __name__ == "__main__":
    main(sys.argv[1])
