"""An alternating tree for people to read: as text, and as a picture."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

LINE, INDENT, LETTER, BAR = 26, 26, 7.9, 70  # pixels
BLUE, ORANGE, GREY, INK = "#4477aa", "#e8590c", "#9aa3ad", "#1c2430"


class Branch(NamedTuple):
    """One node of a tree."""

    round: int  # 0 for the root
    path: tuple[str, ...]  # the conditions that lead here, such as "age <= 54.5"
    value: float | dict[str, float]  # what it adds to the score, or to each class's score


def as_text(branches: Sequence[Branch], key: str) -> str:
    lines = [f"{'|  ' * (len(b.path) - 1)}{_test(b)}: {_value(b)}" for b in branches]
    return "\n".join([*map(printable, lines), printable(key)])


def as_svg(branches: Sequence[Branch], key: str) -> str:
    """A box for each node, joined to its parent, beside a bar for its value."""
    largest = max((abs(b.value) for b in branches if isinstance(b.value, float)), default=0)
    left = 16 + (2 * BAR + 16 if largest else 0)
    shapes, width = [_text(16, LINE, key)], 32 + LETTER * len(key)
    latest: dict[int, int] = {}  # the height of the last node at each depth
    for line, branch in enumerate(branches):
        depth, label = len(branch.path), f"{_test(branch)}  {_value(branch)}"
        x, y = left + INDENT * depth, LINE * (line + 2)
        latest[depth], colour, box = y, GREY, LETTER * len(label) + 16
        if depth:
            elbow = f"M{x - INDENT + 10} {latest[depth - 1] + 10}V{y}H{x}"
            shapes.append(f'<path d="{elbow}" fill="none" stroke="{GREY}"/>')
        if isinstance(branch.value, float) and largest:
            colour, length = ORANGE if branch.value > 0 else BLUE, BAR * branch.value / largest
            bar = f"M{16 + BAR} {y}h{length:.1f}"
            shapes.append(f'<path d="{bar}" stroke="{colour}" stroke-width="12"/>')
        shapes.append(
            f'<rect x="{x}" y="{y - 10}" width="{box:.0f}" height="20" rx="5" '
            f'stroke="{colour}" fill="{colour}" fill-opacity="0.1"/>{_text(x + 8, y, label)}'
        )
        width = max(width, x + box + 16)
    size = f"{width:.0f} {LINE * (len(branches) + 2)}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" width="{width:.0f}" '
        f'height="{size.split()[1]}" font-family="monospace" font-size="13" fill="{INK}">'
        f'<rect width="100%" height="100%" rx="8" fill="#fff"/>{"".join(shapes)}</svg>'
    )


def _test(branch: Branch) -> str:
    return f"({branch.round}) {branch.path[-1]}" if branch.path else "start"


def _value(branch: Branch) -> str:
    if isinstance(branch.value, dict):
        return ", ".join(f"{name} {part:+.2f}" for name, part in branch.value.items())
    return f"{branch.value:+.3f}"


def _text(x: float, y: float, words: str) -> str:
    return f'<text x="{x}" y="{y + 4}" xml:space="preserve">{escape(printable(words))}</text>'


def printable(words: str) -> str:
    """A control character in a name would command a terminal, and is not allowed in XML."""
    return "".join(letter if letter.isprintable() else " " for letter in words)
