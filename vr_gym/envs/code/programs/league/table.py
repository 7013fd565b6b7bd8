"""The order of the teams."""

from .points import record
from .results import parse_result


def standings(lines: list[str]) -> list[tuple[str, int, int]]:
    """List (team, points, goal difference) for each team that has played a match, best first.

    Teams are ordered by points, then goal difference, then goals scored, and last by name, A to Z.
    Lines are read by `parse_result`, and postponed matches are left out.
    """
    matches: dict[str, list[tuple[int, int]]] = {}
    for line in lines:
        result = parse_result(line)
        if result is None:
            continue
        home, home_goals, away_goals, away = result
        matches.setdefault(home, []).append((home_goals, away_goals))
        matches.setdefault(away, []).append((away_goals, home_goals))
    records = {team: record(played) for team, played in matches.items()}
    order = sorted(sorted(records), key=lambda team: records[team], reverse=True)
    return [(team, records[team][0], records[team][1]) for team in order]
