"""A team's record."""


def match_points(scored: int, conceded: int) -> int:
    """Give 3 points for a win, 1 for a draw and 0 for a loss."""
    if scored > conceded:
        return 3
    return 1 if scored == conceded else 0


def record(matches: list[tuple[int, int]]) -> tuple[int, int, int]:
    """Sum (scored, conceded) matches into (points, goal difference, goals scored)."""
    points = difference = goals = 0
    for scored, conceded in matches:
        points += match_points(scored, conceded)
        difference += scored - conceded
        goals += scored
    return points, difference, goals
