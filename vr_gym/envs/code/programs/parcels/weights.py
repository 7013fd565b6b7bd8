"""The weight that is charged for."""


def charged_kilos(sides: list[int], grams: int) -> int:
    """Give the greater of a parcel's real and bulk weights, rounded up to whole kilograms.

    Its bulk weight in grams is a fifth of the product of its three sides, rounded down.
    """
    bulk = sides[0] * sides[1] * sides[2] // 5
    return (max(grams, bulk) + 999) // 1000
