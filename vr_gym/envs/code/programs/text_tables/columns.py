"""The sizes of columns."""


def column_widths(rows: list[list[str]]) -> list[int]:
    """Give the length of each column's longest cell, but at least 2. Rows may differ in length."""
    widths: list[int] = []
    for row in rows:
        for column, cell in enumerate(row):
            if column == len(widths):
                widths.append(2)
            widths[column] = max(widths[column], len(cell))
    return widths
