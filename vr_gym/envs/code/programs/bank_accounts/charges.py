"""Fees and interest, in cents."""


def cash_fee(cents: int) -> int:
    """Charge 2% of a cash withdrawal, rounded down, but at least 50 and at most 400."""
    return min(max(cents * 2 // 100, 50), 400)


def interest(balance: int) -> int:
    """Give the month's change to a balance from interest.

    An overdrawn account loses 3% of its debt, and any other gains 1% of the part above 10000.
    The size of either is rounded down.
    """
    if balance < 0:
        return -(abs(balance) * 3 // 100)
    return max(balance - 10000, 0) // 100
