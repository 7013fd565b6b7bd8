"""The text of one cell."""


def cell_text(value: int | str | None, limit: int) -> str:
    """Write None as "-", a number in full, and text without the spaces around it.

    Text that is still longer than the limit is cut so that, with a final "~", it just fits.
    """
    if value is None:
        return "-"
    if isinstance(value, int):
        return str(value)
    text = value.strip()
    return text[: limit - 1] + "~" if len(text) > limit else text
