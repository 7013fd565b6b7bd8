"""Reading what the visitor typed."""

from .terms import stem


def parse_query(query: str) -> tuple[list[str], list[str]]:
    """Give (wanted, banned) stems of the query's words, in order. A leading "-" bans a word.

    The wanted list has no repeats and never holds "the". The banned list may have both.
    """
    wanted: list[str] = []
    banned = []
    for word in query.split():
        if word.startswith("-"):
            banned.append(stem(word[1:]))
        elif stem(word) not in wanted and stem(word) != "the":
            wanted.append(stem(word))
    return wanted, banned
