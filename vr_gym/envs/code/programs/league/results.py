"""Reading match results."""


def parse_result(line: str) -> tuple[str, int, int, str] | None:
    """Read "Home 2-1 Away" as (home, home goals, away goals, away). Names are single words.

    Raise ValueError if a team plays itself. Otherwise, a score of "P-P" (postponed) gives None.
    """
    home, score, away = line.split()
    if home == away:
        raise ValueError(f"{home} cannot play itself")
    if score == "P-P":
        return None
    goals = score.split("-")
    return home, int(goals[0]), int(goals[1]), away
