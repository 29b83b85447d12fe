"""One value is one id, key, class or arm, whichever library holds or prints it.

`text` prints a value. `canonical` gives the spelling by which texts are compared. Stores index by
that spelling, so changing it changes the stored format.
"""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from onlinesvc.errors import InvalidInput

_EXACT = 2**53  # floats hold every integer up to this
_LONGEST = 1_024  # characters; longer text is no id, and is not parsed


def is_absent(value: object) -> bool:
    """None, NaN, or pandas' NA or NaT."""
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return is_nan or value is None or type(value).__name__ in ("NAType", "NaTType")


def text(value: object) -> str:
    """A value as text: 7 and 7.0 are "7", and an absent one is ""."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.generic):
        [value] = _items(np.atleast_1d(value))
    if is_absent(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        if abs(value) > _EXACT:
            raise InvalidInput(f"{value} is a float too large to be exact; give it as text")
        return str(int(value))
    return value.decode() if isinstance(value, bytes) else str(value)


def texts(values: Iterable[Any]) -> list[str]:
    """`text` of each value in a list, an array, or a pandas or polars column."""
    items = _items(values)
    with suppress(TypeError):
        "".join(items)  # the quickest way to find that all are text already
        return items
    return list(map(str if set(map(type, items)) <= {int, date, datetime} else text, items))


def _items(values: Any) -> list[Any]:
    """Python's own values, but text for times with nanoseconds, which Python would cut off."""
    dtype: Any = getattr(values, "dtype", None)
    if getattr(dtype, "time_unit", "") == "ns" and hasattr(dtype, "time_zone"):  # polars
        zone = "+00:00" if dtype.time_zone else ""
        return [one and f"{one}{zone}" for one in _items(np.asarray(values))]
    if isinstance(dtype, np.dtype) and dtype.kind in "iuM":
        values = np.asanyarray(values)
    if not isinstance(values, np.ndarray):
        return list(values.to_numpy(object) if getattr(dtype, "kind", "") == "O" else values)
    if dtype != "M8[ns]":
        return list(values.tolist())
    coarse = values.astype("M8[us]")
    items: list[Any] = coarse.tolist()
    for row in np.flatnonzero(values > coarse):
        items[row] = str(values[row]).replace("T", " ")
    return items


def canonical(texts: list[str]) -> list[str]:
    """One spelling for texts that are one value. If none changes, the same list comes back.

    >>> canonical(["7.0", "2024-03-01T00:00:00.000", "2024-03-01 01:00:00+01:00", "1.10", "007"])
    ['7', '2024-03-01', '2024-03-01 00:00:00+00:00', '1.10', '007']
    """
    lines = "\n".join(texts)
    if ":" in lines or "." in lines or "(" in lines:
        found = set(_ANY_FORM.findall(f"\n{lines}\n"))
    else:
        found = _UNPUNCTUATED.intersection(texts)
    changed = {old: new for old in found if (new := _spelling(old)) != old}
    if not changed or changed.keys().isdisjoint(texts):
        return texts
    return list(map(changed.get, texts, texts))


def spelled_as(known: Collection[str], texts: list[str]) -> list[str]:
    """Each text as `known` spells that value, such as a pool's classes. Others stay as they are."""
    strangers = [one for one in set(texts) if one not in known]
    if not strangers:
        return texts
    own = dict(zip(canonical(list(known)), known, strict=True))
    pairs = zip(strangers, canonical(strangers), strict=True)
    changed = {old: own[spelling] for old, spelling in pairs if spelling in own}
    return list(map(changed.get, texts, texts))


def time_ranks(times: list[str]) -> NDArray[np.int64]:
    """Numbers that rise with the times. Integers go by value, and the rest by their spelling."""
    distinct = list(set(times))
    spelled = dict(zip(distinct, canonical(distinct), strict=True))
    ranks = {time: rank for rank, time in enumerate(sorted(set(spelled.values()), key=_natural))}
    by_text = {time: ranks[spelling] for time, spelling in spelled.items()}
    return np.fromiter(map(by_text.__getitem__, times), np.int64, len(times))


def calendar_order(times: list[str], keys: list[str]) -> NDArray[np.int64]:
    """The order in which actuals that come together are learned: by time, then by key."""
    by_key = np.array(sorted(range(len(keys)), key=canonical(keys).__getitem__), np.int64)
    return by_key[np.argsort(time_ranks(times)[by_key], kind="stable")]


def _natural(time: str) -> tuple[float, str]:
    return (int(time), "") if re.fullmatch(r"-?\d{1,30}", time, re.ASCII) else (math.inf, time)


def _spelling(given: str) -> str:
    if len(given) <= _LONGEST:
        for form, spell in _FORMS:
            if match := form.fullmatch(given):
                try:
                    return spell(*match.groups(""))
                except (ValueError, OverflowError):  # such as 30 February
                    break
    return given


def _seconds(fraction: str) -> str:
    return fraction.rstrip("0").rstrip(".")


def _moment(day: str, minute: str, second: str, fraction: str, zone: str) -> str:
    """A time with a zone is an instant, in UTC. One without is never taken for an instant."""
    clock, fraction = minute + (second or ":00"), _seconds(fraction)
    if not zone:
        return day if clock == "00:00:00" and not fraction else f"{day} {clock}{fraction}"
    local = datetime.fromisoformat(f"{day} {clock}")
    return f"{(local - _offset(zone)).isoformat(' ')}{fraction}+00:00"


@lru_cache(256)
def _offset(zone: str) -> timedelta:
    return time.fromisoformat("00:00" + zone.replace("UTC", "Z").strip()).utcoffset() or timedelta()


def _duration(days: str, hours: str, rest: str, fraction: str) -> str:
    clock = f"{int(hours)}{rest}{_seconds(fraction)}"
    if clock == "0:00:00":
        return f"{days or 0} days"
    return clock if days in ("", "0") else f"{days} days {clock}"


def _number(given: str) -> str:
    number = float(given)
    if abs(number) > _EXACT or Decimal(repr(number)) != Decimal(given):
        return given
    # A float32 that was widened: 0.1 prints as 0.10000000149011612.
    if float(single := np.float32(number)) == number and len(Decimal(given).as_tuple().digits) > 12:
        number = number if number.is_integer() else float(str(single))
    return text(number)


def _tuple(inside: str) -> str:
    items = _ITEM.findall(inside)
    end = "," if len(items) == 1 else ""
    if ", ".join(items) + end != inside:
        raise ValueError("not as Python prints a tuple")
    return f"({', '.join(map(_item, items))}{end})"


@lru_cache(1 << 16)
def _item(printed: str) -> str:
    """An item of a tuple counts as it would alone, so 1, "1" and np.int64(1) are the same."""
    with suppress(ValueError, TypeError, OverflowError, SyntaxError, LookupError, OSError):
        spelling = _spelling(_read(printed))
        return spelling if _BARE.fullmatch(spelling) else repr(spelling)
    return printed


def _read(printed: str) -> str:
    """The text of the value that has this `repr`."""
    if _BARE.fullmatch(printed) or printed.startswith("("):
        return printed
    if printed in _CONSTANTS:
        return _CONSTANTS[printed]
    if _QUOTED.fullmatch(printed):
        return text(ast.literal_eval(printed))
    if match := _WRAPPED.fullmatch(printed):
        kind, inner = match[1], _read(match[2])
        if kind == "np.datetime64" and re.fullmatch(r"\d{4}(-\d\d)*(T[\d:.]+)?", inner):
            return text(np.datetime64(inner))
        if kind == "np.float32" and inner and abs(float(inner)) <= _EXACT:
            return text(np.float32(inner))
        return "" if (kind, inner) == ("np.datetime64", "NaT") else inner
    if match := _CALENDAR.fullmatch(printed):
        kind, numbers, fold, zone = match.groups()
        named = ({"fold": 1} if fold else {}) | ({"tzinfo": _zone(zone)} if zone else {})
        return str(_CALENDAR_KINDS[kind](*map(int, numbers.split(",")), **named))
    return str(_timedelta(printed))


def _timedelta(printed: str) -> timedelta:
    if not re.fullmatch(r"datetime\.timedelta\((0|(\w+=-?\d+(, )?)+)\)", printed):
        raise ValueError("not a value that is known here")
    return timedelta(**{unit: int(count) for unit, count in re.findall(r"(\w+)=(-?\d+)", printed)})


def _zone(printed: str) -> tzinfo:
    if printed in ("datetime.timezone.utc", "<UTC>"):
        return UTC
    if match := re.fullmatch(r"zoneinfo\.ZoneInfo\(key='([\w/+-]+)'\)", printed):
        return ZoneInfo(match[1])
    return timezone(_timedelta(printed.removeprefix("datetime.timezone(").removesuffix(")")))


# Each form is only what libraries print. People number things "1.10", "…:05.10" or "…:00-02",
# and "09:00-12:00" is a time slot.
_FRACTION = r"(\.(?:\d{3}|\d{6,7}|\d{9}|0+|\d{0,8}[1-9]))?"
_ZONE = r"Z| UTC|\+00| ?(?:\+|(?<=:\d\d:\d\d)-|(?<!:\d\d)-)[01]\d(?::\d\d(?::\d\d)?|00|30|45)"
_PATTERNS: dict[str, Callable[..., str]] = {
    rf"(\d{{4}}-\d\d-\d\d)[T ](\d\d:\d\d)(?:(:\d\d){_FRACTION})?({_ZONE})?": _moment,
    rf"(\d\d:\d\d:\d\d){_FRACTION}": lambda clock, fraction: clock + _seconds(fraction),
    rf"(?:(-?\d+) days?,? \+?)?(\d\d?)(:\d\d:\d\d){_FRACTION}": _duration,
    r"(-?(?:(?:0|[1-9]\d*+)\.(?:0|\d*[1-9])|[1-9](?:\.\d*[1-9])?e[-+]\d\d?))": _number,
    r"(true|false)": str.title,
    r"\((.+)\)": _tuple,
}
_FORMS = [(re.compile(pattern, re.ASCII), spell) for pattern, spell in _PATTERNS.items()]
_UNGROUPED = re.sub(r"(?<!\\)\((?!\?)", "(?:", "|".join(_PATTERNS))
_USUAL_TIME = r"\d{4}-\d\d-\d\d (?!00:00:00$)\d\d:\d\d:\d\d(?:\+00:00)?$"  # canonical as it is
_ANY_FORM = re.compile(
    rf"\n(?=[-(tf]|\d++[-:. e])(?!{_USUAL_TIME})({_UNGROUPED})$", re.ASCII | re.MULTILINE
)
# All that the forms match without ":", "." or "(".
_UNPUNCTUATED = {"true", "false"} | {
    f"{digit}e{sign}{power:0{width}}"
    for digit in range(-9, 10)
    for sign in "+-"
    for power in range(100)
    for width in (1, 2)
}

_ESCAPE = r"""\\[\\'"nrtxuU]"""
_STRING = rf"""(?:'(?:[^'\\]|{_ESCAPE})*+'|"(?:[^"\\]|{_ESCAPE})*+")"""
_BRACKETS = r"\([^()]*+\)"
for _ in range(3):
    _BRACKETS = rf"""\((?:[^()'"]|{_STRING}|{_BRACKETS})*+\)"""
_ITEM = re.compile(rf"""(?:[^()'", ]|{_STRING}|{_BRACKETS})++""")
_QUOTED = re.compile(rf"(?:b(?!.*\\[uU]))?{_STRING}")
_BARE = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?|True|False", re.ASCII)
_CONSTANTS = {"np.True_": "True", "np.False_": "False"} | dict.fromkeys(
    ("None", "nan", "NaT", "<NA>"), ""
)
_WRAPPED = re.compile(
    r"(np\.(?:u?int\d+|float\d+|str_|bytes_|datetime64)|Timestamp|Timedelta|Period|Decimal|UUID)"
    rf"\((b?{_STRING}|[^,']+)(?:,.+)?\)"
)
_CALENDAR = re.compile(r"datetime\.(\w+)\((\d+(?:, \d+)+)(, fold=1)?(?:, tzinfo=(.+))?\)")
_CALENDAR_KINDS: dict[str, Any] = {"date": date, "datetime": datetime, "time": time}
