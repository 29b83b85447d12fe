"""Small pieces of text for people. It imports nothing slow, so any command may use it."""

import re


def counted(amount: int, noun: str) -> str:
    """An amount with its noun.

    >>> counted(1, "round"), counted(1200, "round")
    ('1 round', '1,200 rounds')
    """
    return f"{amount:,} {noun}{'' if abs(amount) == 1 else 's'}"


def printable(text: str) -> str:
    """Without control characters, so that a name from a file cannot steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
