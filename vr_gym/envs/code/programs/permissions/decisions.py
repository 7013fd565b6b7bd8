"""Allowing and denying."""

from .resources import closeness
from .roles import held_roles


def decide(
    role: str, resource: str, parents: dict[str, list[str]], rules: list[tuple[str, str, bool]]
) -> tuple[bool, int | None]:
    """Give (allowed, index of the deciding rule), from rules of (role, pattern, allow).

    Of the rules for any held role that fit the resource, the closest decides. On a tie, a denial
    comes first, and then the earlier rule. With no such rule, give (False, None).
    """
    held = held_roles(role, parents)
    candidates = []
    for index, (holder, pattern, allow) in enumerate(rules):
        score = closeness(pattern, resource)
        if holder in held and score is not None:
            candidates.append((-score, allow, index))
    if not candidates:
        return False, None
    return min(candidates)[1:]
