"""Homework marks."""


def after_penalty(mark: int, days_late: int) -> int:
    """Take 5 points off for each day late, down to 0. Work more than 3 days late gets 0."""
    if days_late > 3:
        return 0
    return max(mark - 5 * days_late, 0)


def average(marks: list[int]) -> int:
    """Average some marks, rounding down. With three or more, the lowest one is dropped first."""
    counted = sorted(marks)
    if len(counted) >= 3:
        counted = counted[1:]
    return sum(counted) // len(counted)
