"""Letter grades."""


def letter(score: int) -> str:
    """Grade a score: "A" from 90, "B" from 80, "C" from 70, "D" from 60, and "F" below that.

    Any grade but "F" gets "+" if the score is at least 7 above the grade's lowest score.
    """
    for index, name in enumerate("ABCD"):
        lowest = 90 - 10 * index
        if score >= lowest:
            return name + "+" if score - lowest >= 7 else name
    return "F"
