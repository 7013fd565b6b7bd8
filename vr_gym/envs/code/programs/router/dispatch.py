"""Choosing a route."""

from .patterns import capture
from .segments import split_path


def dispatch(
    routes: list[tuple[str, str]], method: str, path: str
) -> tuple[int, int | None, dict[str, int | str]]:
    """Give (200, index, captured values) for the first (method, pattern) route that fits.

    Patterns and the path are cut up by `split_path`, and matched by `capture`.
    The request's method may be in any case, and HEAD counts as GET. If no route fits, give
    (405, None, {}) when some route's pattern matches the path, and otherwise (404, None, {}).
    """
    verb = method.upper()
    if verb == "HEAD":
        verb = "GET"
    status = 404
    for index, (allowed, pattern) in enumerate(routes):
        values = capture(split_path(pattern), split_path(path))
        if values is None:
            continue
        if allowed == verb:
            return 200, index, values
        status = 405
    return status, None, {}
