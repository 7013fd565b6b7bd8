"""Reading log lines."""


def parse_line(line: str) -> tuple[str, int, int] | None:
    """Read "<path> <status> <time>" as (path, status, milliseconds).

    The time is a whole number and then "ms" or "s". Give None unless the line has three fields.
    """
    fields = line.split()
    if len(fields) != 3:
        return None
    time = fields[2]
    milliseconds = int(time[:-2]) if time.endswith("ms") else int(time[:-1]) * 1000
    return fields[0], int(fields[1]), milliseconds
