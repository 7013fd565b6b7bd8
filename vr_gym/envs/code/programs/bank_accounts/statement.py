"""Closing a month."""

from .charges import cash_fee, interest
from .entries import parse_entry


def close_month(balance: int, lines: list[str], overdraft: int) -> tuple[int, list[int]]:
    """Apply the entries in order, then interest. Give (balance, indexes of refused entries).

    "in" adds its amount, "out" takes it, and "cash" takes it with a fee. An entry that would
    leave the balance below minus the overdraft is refused, and changes nothing.
    """
    refused = []
    for index, line in enumerate(lines):
        kind, cents = parse_entry(line)
        if kind == "cash":
            cents += cash_fee(cents)
        if kind == "in":
            balance += cents
        elif balance - cents < -overdraft:
            refused.append(index)
        else:
            balance -= cents
    return balance + interest(balance), refused
