"""Putting a table together."""

from .cells import cell_text
from .columns import column_widths


def render_table(rows: list[list[int | str | None]], limit: int) -> list[str]:
    """Give a line for each row: its cells, padded to their columns' widths and joined by " | ".

    A cell's text is its `cell_text`. Numbers are aligned right and other cells left.
    Short rows are not filled up, and no line ends in a space. If there are several rows, the first
    is followed by a rule: "-" across the width of every column, joined by "-+-".
    """
    texts = [[cell_text(value, limit) for value in row] for row in rows]
    widths = column_widths(texts)
    lines = []
    for row, cells in zip(rows, texts, strict=True):
        padded = [
            cell.rjust(widths[at]) if isinstance(row[at], int) else cell.ljust(widths[at])
            for at, cell in enumerate(cells)
        ]
        lines.append(" | ".join(padded).rstrip())
    if len(lines) > 1:
        lines.insert(1, "-+-".join("-" * width for width in widths))
    return lines
