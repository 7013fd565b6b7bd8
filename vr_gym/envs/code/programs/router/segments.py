"""The parts of a request's path."""


def split_path(path: str) -> list[str]:
    """List the non-empty parts between slashes, ignoring everything from the first "?" on."""
    before_query = path.partition("?")[0]
    return [part for part in before_query.split("/") if part != ""]
