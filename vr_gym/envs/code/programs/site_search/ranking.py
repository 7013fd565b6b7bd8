"""Ordering the pages that match."""

from .queries import parse_query
from .terms import stem


def search(pages: list[str], query: str, limit: int) -> list[tuple[int, int]]:
    """List up to `limit` (page index, score), the highest score first and ties by index.

    A page scores 1 for each of its words whose stem is wanted, or 3 if that is its first word.
    Pages that score nothing or hold a banned stem are left out. `parse_query` reads the query.
    """
    wanted, banned = parse_query(query)
    found = []
    for index, page in enumerate(pages):
        terms = [stem(word) for word in page.split()]
        score = sum(3 if place == 0 else 1 for place, term in enumerate(terms) if term in wanted)
        if score > 0 and not any(term in banned for term in terms):
            found.append((index, score))
    found.sort(key=lambda pair: -pair[1])
    return found[:limit]
