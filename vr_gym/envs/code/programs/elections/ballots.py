"""Reading ballots."""


def read_ballot(text: str, candidates: list[str]) -> list[str]:
    """List the names on a ballot such as "Ada > ben", in lower case and without spaces round them.

    Names that are not among the candidates are skipped. The ballot ends where a candidate is
    named for a second time.
    """
    choices: list[str] = []
    for part in text.split(">"):
        name = part.strip().lower()
        if name in choices:
            break
        if name in candidates:
            choices.append(name)
    return choices
