"""RINEX 2, 3 and 4 observation files. Nothing here loops over lines: each field is read from many lines at once."""

import logging
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import Indices, categorical, count_left_out
from gnssjax.gnss.signals import frequency_hz
from gnssjax.io.files import PathLike, read_bytes
from gnssjax.io.rinex_obs_header import Header, read_header, signal_fields
from gnssjax.io.rinex_obs_records import OLD_FIELDS_A_LINE, SYSTEMS, Records, find_records
from gnssjax.io.rinex_obs_text import FIELD_WIDTH, Text

log = logging.getLogger(__name__)

_VALUES = ("pseudorange_m", "carrier_cycles", "doppler_hz", "cn0_dbhz")
_SATELLITES = [f"{system}{number:02d}" for system in SYSTEMS for number in range(100)]
_BLOCK_RECORDS = 2**14  # some 3 MB of text, which stays in cache while its fields are read in turn
_STRONGEST_DBHZ = (20, 70)  # where the 99th percentile of any receiver's C/N0 lies
_STRONGEST_AMPLITUDE = 35  # of Trimble's old units, which RINEX 2 files hold without saying so


def read_rinex_observations(path: PathLike) -> pd.DataFrame:
    """The observations in one RINEX file, a row per epoch, satellite and signal."""
    text = Text(path, read_bytes(path, may_be_cut=True))
    header, body = read_header(text)
    stretches = find_records(text, header, body)
    signals = sorted({s for current, _ in stretches for system in SYSTEMS for s in _fields(current, system)})
    blocks = [_block(text, current, block, signals) for current, records in stretches for block in _blocks(records)]
    del text
    if not sum(len(block["signal"]) for block in blocks):
        raise InputError(f"{path}: holds no observations. Check that the receiver was tracking, and export it again.")
    columns = {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}

    # Files are nearly always in order and free of repeats, and then nothing is copied.
    key = columns["satellite"].astype(np.int32) * len(signals) + columns["signal"]
    step_s = np.diff(columns["gps_time_s"])
    repeats = 0
    if not ((step_s > 0) | (step_s == 0) & (np.diff(key) > 0)).all():
        order = np.lexsort((key, columns["gps_time_s"]))
        new = np.flatnonzero(np.append(True, (np.diff(key[order]) != 0) | (np.diff(columns["gps_time_s"][order]) != 0)))
        flags, repeats = np.bitwise_or.reduceat(columns["loss_of_lock"][order], new), len(key) - len(new)
        columns = {name: column[order[new]] for name, column in columns.items()} | {"loss_of_lock": flags}

    named = {
        "satellite": categorical(columns["satellite"], _SATELLITES),
        "signal": categorical(columns["signal"], signals),
    }
    table = pd.DataFrame(columns | named | _checked_strength(path, header, columns["cn0_dbhz"]), copy=False)
    table.attrs = {"rinex_version": header.version, "marker": header.marker, "receiver": header.receiver}
    if header.position_m:
        table.attrs["header_position_m"] = list(header.position_m)
    return count_left_out(table, {"repeats of an earlier row": repeats})


def _fields(header: Header, system: str) -> dict[str, list[int | None]]:
    return signal_fields(header, system) if system in header.types else {}


def _blocks(records: Records) -> Iterator[Records]:
    epoch = np.cumsum(np.diff(records.gps_time_s, prepend=0) != 0)
    order = np.argsort(epoch * len(_SATELLITES) + records.satellite, kind="stable")
    for first in range(0, len(order), _BLOCK_RECORDS):
        yield Records._make(column[order[first : first + _BLOCK_RECORDS]] for column in records)


def _block(text: Text, header: Header, records: Records, signals: list[str]) -> dict[str, NDArray]:
    """The table's columns for some records, with satellites and signals as codes."""
    system_of = records.satellite // 100
    found, count = [], np.zeros(len(system_of), np.intp)
    for index in np.flatnonzero(np.bincount(system_of)):
        system, members = SYSTEMS[index], np.flatnonzero(system_of == index)
        if system not in header.types:
            text.refuse(records.line[members[0]], f"the header has no SYS / # / OBS TYPES for constellation {system}")
        for signal, present, values, flags in _signals(text, header, system, records.line[members]):
            owners = members[present]
            found.append((system, signal, owners, count[owners], [value[present] for value in values], flags[present]))
            count[owners] += 1

    first_row, rows = np.cumsum(count) - count, count.sum()
    columns: dict[str, NDArray] = {
        "gps_time_s": np.repeat(records.gps_time_s, count),
        "satellite": np.repeat(records.satellite.astype(np.int16), count),
        "signal": np.empty(rows, np.int16),
        **{name: np.empty(rows) for name in ("frequency_hz", *_VALUES)},
        "loss_of_lock": np.repeat(records.power_failed, count).astype(np.uint8),
    }
    channel = np.array([header.channels.get(number, np.nan) for number in range(100)])
    for system, signal, owners, place, values, flags in found:
        row = first_row[owners] + place
        columns["signal"][row] = signals.index(signal)
        columns["frequency_hz"][row] = frequency_hz(system, signal[0], channel)[records.satellite[owners] % 100]
        columns["loss_of_lock"][row] |= flags
        for name, value in zip(_VALUES, values, strict=True):
            columns[name][row] = value
    for name in _VALUES:  # RINEX writes a missing value as blank or as zero
        np.copyto(columns[name], np.nan, where=columns[name] == 0)
    return columns


def _signals(
    text: Text, header: Header, system: str, lines: Indices
) -> list[tuple[str, Indices, list[NDArray[np.float64]], NDArray[np.uint8]]]:
    """For each signal: which of these records have it, its four values and its loss-of-lock flags."""
    old = header.version < 3
    fields = signal_fields(header, system)
    read = {None: (np.zeros(len(lines)), np.zeros(len(lines), np.uint8))} | {
        place: _field(text, header, system, lines, place)
        for place in sorted({place for places in fields.values() for place in places if place is not None})
    }
    found, claimed = [], []
    for signal, places in fields.items():
        values = [read[place][0] for place in places]
        present = values[0] != 0
        if not (old and places[1:] in claimed):
            rest = (values[1] != 0) | (values[2] != 0) | (values[3] != 0)
            for other in fields.values() if old else ():  # what a band's signals share goes with any that has a code
                if other[1:] == places[1:]:
                    rest &= read[other[0]][0] == 0
            present |= rest
            claimed.append(places[1:])
        if present.any():
            found.append((signal, np.flatnonzero(present), values, read[places[1]][1]))
    return sorted(found, key=lambda entry: entry[0])


def _field(
    text: Text, header: Header, system: str, lines: Indices, place: int
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    if header.version < 3:
        values, flags = text.observations(lines + place // OLD_FIELDS_A_LINE, place % OLD_FIELDS_A_LINE * FIELD_WIDTH)
    else:
        values, flags = text.observations(lines, 3 + place * FIELD_WIDTH)
    scale = header.scales.get((system, header.types[system][place])) or header.scales.get((system, ""))
    return values / scale if scale else values, flags


def _checked_strength(path: PathLike, header: Header, strength: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
    """Nothing if signal strengths are in dB-Hz; otherwise the columns that set them aside."""
    known = strength[~np.isnan(strength)]
    if not len(known):
        return {}
    strongest = np.percentile(known[:: len(known) // 5000 + 1], 99)
    least = _STRONGEST_DBHZ[0] if header.strength_unit or header.version >= 3 else _STRONGEST_AMPLITUDE
    if header.strength_unit not in ("", "DBHZ"):
        cause = f"is in {header.strength_unit}, not dB-Hz"
    elif not least <= strongest <= _STRONGEST_DBHZ[1]:
        cause = f"reaches {strongest:g}, so it is not in dB-Hz"
    else:
        return {}
    log.warning("%s: signal strength %s. It is in the column signal_strength, and cn0_dbhz is empty.", path, cause)
    return {"cn0_dbhz": np.full(len(strength), np.nan), "signal_strength": strength}
