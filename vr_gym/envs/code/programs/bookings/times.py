"""Times of day, as minutes after midnight."""


def parse_period(text: str) -> tuple[int, int]:
    """Read "9:00-10:30" as (start, end). Raise ValueError unless the end is after the start."""
    ends = []
    for time in text.split("-"):
        hours, minutes = time.split(":")
        ends.append(int(hours) * 60 + int(minutes))
    if ends[1] <= ends[0]:
        raise ValueError(f"empty period: {text}")
    return ends[0], ends[1]


def format_time(minutes: int) -> str:
    """Write minutes after midnight as "HH:MM", with two digits each."""
    hours, rest = divmod(minutes, 60)
    return str(hours).zfill(2) + ":" + str(rest).zfill(2)
