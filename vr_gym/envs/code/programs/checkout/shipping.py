"""Delivery charges, in cents."""


def shipping_fee(goods: int, units: int, express: bool) -> int:
    """Charge 300 plus 20 a unit, or nothing if the goods cost 5000 or more.

    Express delivery adds 700 either way. With no units there is no charge at all.
    """
    if units == 0:
        return 0
    fee = 0 if goods >= 5000 else 300 + 20 * units
    if express:
        fee += 700
    return fee
