"""Patterns for resources."""


def closeness(pattern: str, resource: str) -> int | None:
    """Say how closely a pattern fits a resource, or give None if it does not.

    An equal pattern scores 100. One that ends in "*" fits any resource that begins with the text
    before the star, and scores the length of that text.
    """
    if pattern == resource:
        return 100
    prefix = pattern[:-1]
    if pattern.endswith("*") and resource.startswith(prefix):
        return len(prefix)
    return None
