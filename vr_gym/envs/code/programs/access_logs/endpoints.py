"""Grouping paths into endpoints."""


def endpoint(path: str) -> str:
    """Name a path's endpoint: in lower case, up to its first "?", and with no slash at the end.

    A part made of digits becomes ":id". The root stays "/".
    """
    bare = path.partition("?")[0].lower().rstrip("/")
    parts = [":id" if part.isdigit() else part for part in bare.split("/")]
    return "/".join(parts) or "/"
