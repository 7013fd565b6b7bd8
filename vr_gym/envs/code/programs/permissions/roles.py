"""Inheritance between roles."""


def held_roles(role: str, parents: dict[str, list[str]]) -> list[str]:
    """List a role, its parents, their parents and so on, each once and in alphabetical order.

    A role may be missing from `parents`, and inheritance may go round in a circle.
    """
    held = {role}
    pending = [role]
    while pending:
        for parent in parents.get(pending.pop(), []):
            if parent not in held:
                held.add(parent)
                pending.append(parent)
    return sorted(held)
