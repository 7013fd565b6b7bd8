"""Counting one round."""


def tally(ballots: list[list[str]], running: list[str]) -> dict[str, int]:
    """Count each ballot for its first choice that is still running, if it has one.

    Every running candidate is in the result, even with no votes.
    """
    votes = dict.fromkeys(running, 0)
    for ballot in ballots:
        live = [name for name in ballot if name in votes]
        if live:
            votes[live[0]] += 1
    return votes


def weakest(votes: dict[str, int]) -> str:
    """Name the candidate with the fewest votes; of several, the last in the alphabet."""
    fewest = min(votes.values())
    return max(name for name, count in votes.items() if count == fewest)
