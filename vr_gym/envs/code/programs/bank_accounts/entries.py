"""Reading entries."""


def parse_entry(line: str) -> tuple[str, int]:
    """Read a line such as "out 12.5" as (kind in lower case, cents).

    The amount has no sign and up to two decimals.
    Raise ValueError unless the kind is "in", "out" or "cash", in any case.
    """
    kind, amount = line.lower().split()
    if kind not in ("in", "out", "cash"):
        raise ValueError(f"unknown entry: {line}")
    whole, _, decimals = amount.partition(".")
    return kind, int(whole) * 100 + int(decimals.ljust(2, "0"))
