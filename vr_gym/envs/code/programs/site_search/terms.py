"""Turning words into search terms."""


def stem(word: str) -> str:
    """Put a word in lower case, and make it singular by the first of these rules that applies.

    With 5 letters or more, a final "ies" becomes "y". With 4 or more, a final "s" is dropped
    unless the word ends in "ss".
    """
    term = word.lower()
    if len(term) >= 5 and term.endswith("ies"):
        return term[:-3] + "y"
    if len(term) >= 4 and term.endswith("s") and not term.endswith("ss"):
        return term[:-1]
    return term
