"""Finding the winner."""

from .ballots import read_ballot
from .counting import tally, weakest


def elect(candidates: list[str], papers: list[str]) -> tuple[str, int, int] | None:
    """Give (winner, their votes, the round in which they won, counted from 1).

    A candidate wins with more than half of the votes counted in a round. Otherwise the weakest
    drops out, and there is another round. Give None if a round has no votes to count.
    Papers are read by `read_ballot`, and rounds are counted by `tally`.
    """
    ballots = [read_ballot(paper, candidates) for paper in papers]
    running = list(candidates)
    for number in range(1, len(candidates) + 1):
        votes = tally(ballots, running)
        for name, count in votes.items():
            if count * 2 > sum(votes.values()):
                return name, count, number
        running.remove(weakest(votes))
    return None
