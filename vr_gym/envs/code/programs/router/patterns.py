"""Matching paths against patterns."""


def capture(pattern: list[str], path: list[str]) -> dict[str, int | str] | None:
    """Match a path to a pattern part by part, and give the captured values, or None on a mismatch.

    Both must have the same number of parts. "<name>" captures any part as text. "#name" captures
    a part made of digits, as an int. Any other part must be equal.
    """
    if len(pattern) != len(path):
        return None
    values: dict[str, int | str] = {}
    for index, wanted in enumerate(pattern):
        part = path[index]
        if wanted.startswith("<"):
            values[wanted[1:-1]] = part
        elif wanted.startswith("#") and part.isdigit():
            values[wanted[1:]] = int(part)
        elif wanted != part:
            return None
    return values
