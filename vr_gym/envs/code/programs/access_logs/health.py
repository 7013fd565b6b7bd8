"""Finding unhealthy endpoints."""

from .endpoints import endpoint
from .lines import parse_line


def slow_or_failing(lines: list[str], budget: int) -> dict[str, tuple[int, int]]:
    """Give (errors, mean milliseconds, rounded down) for each unhealthy endpoint.

    An error is a status of 500 or more. An endpoint is unhealthy if that mean is above the budget
    or at least half of its requests are errors. Lines that `parse_line` cannot read are skipped,
    and paths are grouped by `endpoint`.
    """
    requests: dict[str, list[tuple[int, int]]] = {}
    for line in lines:
        parsed = parse_line(line)
        if parsed is not None:
            requests.setdefault(endpoint(parsed[0]), []).append(parsed[1:])
    report = {}
    for name, seen in requests.items():
        errors = sum(status >= 500 for status, _ in seen)
        mean = sum(time for _, time in seen) // len(seen)
        if mean > budget or errors * 2 >= len(seen):
            report[name] = (errors, mean)
    return report
