"""Prices, in cents."""

from .weights import charged_kilos
from .zones import zone

FIRST_KILO = [300, 450, 600, 1100]


def quote(sides: list[int], grams: int, origin: str, destination: str) -> int:
    """Price a parcel: FIRST_KILO for its zone, and 80 for each further charged kilogram.

    A side longer than 60 adds 500, once. Raise ValueError if a side is longer than 100.
    """
    longest = max(sides)
    if longest > 100:
        raise ValueError("too long to send")
    price = FIRST_KILO[zone(origin, destination)] + 80 * (charged_kilos(sides, grams) - 1)
    if longest > 60:
        price += 500
    return price
