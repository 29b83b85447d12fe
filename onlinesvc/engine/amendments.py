"""What learning reads in place of parts of a ticket, which itself stays as it was served.

That is what the corrected pool would have served, and advice that was given afterwards.
"""

import struct

import numpy as np

from onlinesvc.core.types import Floats, Ints, Served
from onlinesvc.engine.codec import decode, encode
from onlinesvc.engine.pages import AMENDED, BACKFILLED
from onlinesvc.engine.places import SLOTS, by_page
from onlinesvc.engine.records import Records
from onlinesvc.engine.tickets import Tickets

# Of a prediction, its parts and its trial. A row for each slot follows them.
_WIDTHS = struct.Struct("<III")


def write(records: Records, places: Ints, served: Served) -> None:
    """It replaces all that their pages had."""
    kept = served.prediction, served.parts, served.trial
    header, values = _WIDTHS.pack(*(part.shape[1] for part in kept)), np.hstack(kept)
    for page, rows in by_page(places):
        slots = places[rows] % SLOTS
        table = np.full((slots.max() + 1, values.shape[1]), np.nan, "<f8")
        table[slots] = values[rows]
        records.put({f"{AMENDED}{page}": header + table.tobytes()})


def apply(records: Records, places: Ints, served: Served, end: float = np.inf) -> None:
    """Write the amendments of the pages before `end` over what was served."""
    pages = [(page, rows) for page, rows in by_page(places) if page < end]
    stored = records.get([f"{AMENDED}{page}" for page, _ in pages])
    for (_, rows), data in zip(pages, stored, strict=True):
        if data:
            points, parts, trial = _WIDTHS.unpack_from(data)
            table = np.frombuffer(data, "<f8", -1, _WIDTHS.size).reshape(-1, points + parts + trial)
            rows = rows[places[rows] % SLOTS < len(table)]
            found = table[places[rows] % SLOTS]
            amended = ~np.isnan(found[:, 0])
            rows, found = rows[amended], found[amended]
            served.parts[rows] = np.nan  # intervals may have been added since
            served.prediction[rows, :points] = found[:, :points]
            served.parts[rows, :parts] = found[:, points : points + parts]
            served.trial[rows] = (
                found[:, points + parts :] if trial == served.trial.shape[1] else np.nan
            )


def add_advice(records: Records, places: Ints, expert: int, advice: Floats) -> None:
    """It is looked for only if `Past.has_later_advice`."""
    for (page, rows), known in _later_advice(records, places):
        table = np.full((SLOTS, *advice.shape[1:]), np.nan, "<f8")
        if expert in known:
            table.flat[:] = np.frombuffer(known[expert], "<f8")
        table[places[rows] % SLOTS] = advice[rows]
        records.put({f"{BACKFILLED}{page}": encode(known | {expert: table.tobytes()})})


def fill_advice(records: Records, places: Ints, tickets: Tickets) -> None:
    """Where an expert gave none at the time."""
    advice, columns = tickets.rows["advice"], tickets.layout.experts
    for (_, rows), known in _later_advice(records, places):
        for expert in known.keys() & columns:
            table = np.frombuffer(known[expert], "<f8").reshape(SLOTS, *advice.shape[2:])
            then = advice[rows, at := columns.index(expert)]
            advice[rows, at] = np.where(np.isnan(then), table[places[rows] % SLOTS], then)


def _later_advice(
    records: Records, places: Ints
) -> list[tuple[tuple[int, Ints], dict[int, bytes]]]:
    """For each page, by expert's number, a row for each slot."""
    pages = by_page(places)
    stored = records.get([f"{BACKFILLED}{page}" for page, _ in pages])
    known = [decode(data, dict[int, bytes]) if data else {} for data in stored]
    return list(zip(pages, known, strict=True))
