"""Choosing a slot."""

from .gaps import free_periods
from .times import format_time, parse_period


def first_slot(diaries: list[list[str]], hours: str, length: int) -> str | None:
    """Find the earliest `length` minutes within the hours that are free in every diary.

    The hours and the diaries' entries are periods like "9:00-10:30", and a bad one raises
    ValueError. Give the slot as "HH:MM-HH:MM", or None if there is none.
    """
    opens, closes = parse_period(hours)
    busy = [parse_period(entry) for diary in diaries for entry in diary]
    for start, end in free_periods(busy, opens, closes):
        if end - start >= length:
            return format_time(start) + "-" + format_time(start + length)
    return None
