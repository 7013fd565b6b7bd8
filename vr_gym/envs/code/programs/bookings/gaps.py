"""Free time between appointments."""


def free_periods(busy: list[tuple[int, int]], opens: int, closes: int) -> list[tuple[int, int]]:
    """List, in order, the (start, end) stretches from `opens` to `closes` that are not busy.

    Busy periods come in any order, and may overlap or lie outside the opening hours.
    Each stretch is as long as it can be, and none is empty.
    """
    free = []
    cursor = opens
    for start, end in sorted(busy):
        until = min(start, closes)
        if until > cursor:
            free.append((cursor, until))
        cursor = max(cursor, end)
    if cursor < closes:
        free.append((cursor, closes))
    return free
