"""Distance zones."""


def zone(origin: str, destination: str) -> int:
    """Give 0 for equal postcodes, 1 if their first two characters are equal, and otherwise 2.

    Letter case and spaces around a postcode do not matter. Any parcel to a postcode that begins
    with "Z" is in zone 3 instead.
    """
    start, end = origin.strip().upper(), destination.strip().upper()
    if end.startswith("Z"):
        return 3
    if start == end:
        return 0
    return 1 if start[:2] == end[:2] else 2
