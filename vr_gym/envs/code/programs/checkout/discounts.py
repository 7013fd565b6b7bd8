"""Bulk prices and coupons, in cents."""


def line_price(unit_price: int, quantity: int) -> int:
    """Price a line, with 5% off from 5 units and 12% off from 10. The discount is rounded down."""
    gross = unit_price * quantity
    if quantity >= 10:
        return gross - gross * 12 // 100
    if quantity >= 5:
        return gross - gross * 5 // 100
    return gross


def coupon_value(code: str | None, subtotal: int) -> int:
    """Give what a coupon takes off a subtotal. Codes work in any case, and None is worth 0.

    "TENOFF" is a tenth, rounded down, and 800 at most. "FIVER" is 500 on a subtotal of 2000 or
    more, and otherwise 0. Raise ValueError for any other code.
    """
    if code is None:
        return 0
    if code.upper() == "TENOFF":
        return min(subtotal // 10, 800)
    if code.upper() != "FIVER":
        raise ValueError(f"unknown coupon: {code}")
    return 500 if subtotal >= 2000 else 0
