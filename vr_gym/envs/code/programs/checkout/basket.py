"""The amount to pay for a basket."""

from .discounts import coupon_value, line_price
from .shipping import shipping_fee


def total(lines: list[tuple[int, int]], coupon: str | None, express: bool) -> int:
    """Total the (unit price, quantity) lines at their bulk prices, less the coupon, plus shipping.

    Shipping goes by the cost of the goods after the coupon, and by the units in all lines.
    """
    subtotal = sum(line_price(price, quantity) for price, quantity in lines)
    goods = subtotal - coupon_value(coupon, subtotal)
    units = sum(line[1] for line in lines)
    return goods + shipping_fee(goods, units, express)
