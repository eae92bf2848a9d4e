"""Broadcast and precise orbits together: which of them serves a satellite at a time, and what it gives."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gnssjax.gnss.broadcast import States, broadcast_states
from gnssjax.gnss.frames import dot, length
from gnssjax.gnss.group_delay import LAST_BEIDOU_2, clock_datum_m, galileo_uses_e5a
from gnssjax.gnss.precise import codes_in, precise_states, search_by_satellite
from gnssjax.gnss.rows import Floats, Indices

# How long before and after its reference time an ephemeris is used, in seconds.
VALID_S = {"G": (7201, 7201), "J": (7201, 7201), "E": (3600, 12600), "C": (7201, 10800), "R": (1801, 1801)}
_ALIGNMENT_STEP_S = 900
_CONTRADICTION_M = 100_000  # more than a manoeuvre explains


@dataclass(frozen=True, eq=False)
class Orbits:
    """What navigation and SP3 files hold.

    Attributes:
        ephemerides: a row per broadcast record, with times in GPS seconds; `docs/orbits.md` lists the columns.
        precise: SP3 products, in order of preference, each as `precise_states` takes it.
        klobuchar: rows of the GPS time from which a set of coefficients applies, then the eight coefficients.
    """

    ephemerides: pd.DataFrame | None = None
    precise: tuple[pd.DataFrame, ...] = ()
    klobuchar: Floats | None = None


class Served(NamedTuple):
    """Satellite states, NaN where there is no orbit, and where each came from."""

    states: States
    source: Indices  # a row of the ephemerides, or -1 for the first SP3 product, -2 for the second and so on
    record: Indices  # the satellite's nearest ephemeris, however old, for group delays; -1 if it has none
    unhealthy: NDArray[np.bool_]


def join_orbits(parts: Iterable[Orbits]) -> Orbits:
    """The orbits of several files as one, whatever their order. SP3 files that follow each other become one product."""
    parts = list(parts)
    tables = [part.ephemerides for part in parts if part.ephemerides is not None]
    tables.sort(key=lambda table: (-len(table), table["toc_s"].sum(), table["af0_s"].sum()))
    files = [product for part in parts for product in part.precise]
    products: list[pd.DataFrame] = []
    for file in sorted(files, key=lambda file: (file["gps_time_s"].iloc[0], -len(file), file["x_m"].sum())):
        start_s = file["gps_time_s"].iloc[0]
        for index, product in enumerate(products):
            if product["gps_time_s"].iloc[-1] <= start_s and _interval_s(product) == _interval_s(file):
                products[index] = pd.concat([product[product["gps_time_s"] < start_s], file], ignore_index=True)
                break
        else:
            products.append(file)
    klobuchar = np.vstack([np.empty((0, 9)), *(part.klobuchar for part in parts if part.klobuchar is not None)])
    return Orbits(
        pd.concat(tables, ignore_index=True) if tables else None, tuple(products), np.unique(klobuchar, axis=0)
    )


def _interval_s(product: pd.DataFrame) -> list[float]:
    return np.diff(product["gps_time_s"].unique()[:2]).tolist()


def satellite_states(orbits: Orbits, satellite: ArrayLike | pd.Categorical, time_s: ArrayLike) -> Served:
    """The states of satellites ("G05") at GPS times, pair by pair.

    A valid broadcast ephemeris is preferred, because its clock, antenna and group delays belong together. SP3 serves
    the rest, moved onto the broadcast clock and antenna of the same constellation.
    """
    satellite, time_s = pd.Categorical(satellite), np.asarray(time_s, np.float64)
    served = _broadcast(orbits.ephemerides, satellite, time_s)
    for index, product in enumerate(orbits.precise):
        rows = np.flatnonzero(np.isnan(served.states.clock_m))
        states = precise_states(product, satellite[rows], time_s[rows])
        found = np.isfinite(states.clock_m)
        rows, states = rows[found], states.take(found)
        if len(rows):
            earlier = Orbits(orbits.ephemerides, orbits.precise[:index])
            states = _on_broadcast_datum(states, orbits.ephemerides, served.record[rows])
            served.states.put(rows, _aligned(states, satellite[rows], time_s[rows], product, earlier))
            served.source[rows] = -1 - index
    return served


def nearest_records(
    ephemerides: pd.DataFrame, satellite: pd.Categorical, time_s: Floats
) -> tuple[Indices, NDArray[np.bool_]]:
    """Each pair's row of `ephemerides` (-1 if the satellite has none), and whether it is valid at that time.

    Galileo's ephemerides fit only the time after their reference, so there the latest one is taken while it lasts.
    """
    code, toe_s = codes_in(satellite, ephemerides["satellite"]), ephemerides["toe_s"].to_numpy()
    # Of records with one reference time, take I/NAV before F/NAV, and then the last in the file.
    order = np.lexsort((-np.arange(len(code)), galileo_uses_e5a(ephemerides), toe_s, code))
    order = order[(np.diff(code[order], prepend=-2) > 0) | (np.diff(toe_s[order], prepend=0) > 0)]
    after = search_by_satellite(code[order], toe_s[order], satellite.codes, time_s)
    order, code, toe_s = np.append(order, -1), np.append(code[order], -2), np.append(toe_s[order], 0)
    age_s = np.where(code[after - 1] == satellite.codes, time_s - toe_s[after - 1], np.inf)
    lead_s = np.where(code[after] == satellite.codes, toe_s[after] - time_s, np.inf)

    rules = np.array([(*VALID_S.get(name[0], (0, 0)), name[0] == "E") for name in satellite.categories]).reshape(-1, 3)
    max_lead_s, max_age_s, forward_only = (rule[satellite.codes] for rule in rules.T)
    past_valid, next_valid = age_s <= max_age_s, lead_s <= max_lead_s
    past = np.where(past_valid == next_valid, (age_s < lead_s) | (past_valid & (forward_only > 0)), past_valid)
    return np.where(np.isinf(age_s) & np.isinf(lead_s), -1, order[after - past]), past_valid | next_valid


def contradicted(ephemerides: pd.DataFrame) -> NDArray[np.bool_]:
    """Which records put a satellite far from where a longer run of its neighbours in time puts it.

    Merged and streamed files hold some, marked healthy: garbled ones, and those of the GLONASS satellite on the other
    side of the Earth, which shares the channel.
    """
    code, names = pd.factorize(ephemerides["satellite"])
    toe_s, reach_s = ephemerides["toe_s"].to_numpy(), np.array([2 * min(VALID_S[name[0]]) for name in names])
    order = np.lexsort((toe_s, code))
    order = order[~_unhealthy(ephemerides)[order]]
    near = (np.diff(code[order]) == 0) & (np.diff(toe_s[order]) <= reach_s[code[order[1:]]])
    pairs = np.array([order[:-1][near], order[1:][near]])
    halfway_m = broadcast_states(ephemerides, pairs.ravel(), np.tile(toe_s[pairs].mean(axis=0), 2)).position_m
    clash = np.zeros_like(near)
    clash[near] = length(np.subtract(*np.split(halfway_m, 2))) > _CONTRADICTION_M
    run = np.r_[0, np.cumsum(~near | clash)]
    size, earlier = np.bincount(run), run[:-1][clash]
    losers = np.r_[earlier[size[earlier] < size[earlier + 1]], earlier[size[earlier] > size[earlier + 1]] + 1]
    return np.isin(np.arange(len(ephemerides)), order[np.isin(run[: len(order)], losers)])


def _unhealthy(ephemerides: pd.DataFrame) -> NDArray[np.bool_]:
    health = ephemerides["health"].to_numpy().astype(np.int64)
    # A QZSS satellite sends either L1 C/A or L1 C/B, and always flags the other.
    health = np.where(ephemerides["satellite"].str.startswith("J"), health & 0b101110, health)
    # Galileo writes a negative accuracy when it makes no promise.
    return (health != 0) | np.asarray(ephemerides.get("accuracy_m", 0) < 0)


def _broadcast(ephemerides: pd.DataFrame | None, satellite: pd.Categorical, time_s: Floats) -> Served:
    states = States.unknown(len(time_s))
    if ephemerides is None:
        return Served(states, np.full(len(time_s), -1), np.full(len(time_s), -1), np.zeros(len(time_s), bool))
    record, valid = nearest_records(ephemerides, satellite, time_s)
    rows = np.flatnonzero(valid)
    states.put(rows, broadcast_states(ephemerides, record[rows], time_s[rows]))
    return Served(states, record.copy(), record, valid & _unhealthy(ephemerides)[record])


def _on_broadcast_datum(states: States, ephemerides: pd.DataFrame | None, record: Indices) -> States:
    """SP3 clocks, referred to the same signals as the satellite's broadcast clock."""
    if ephemerides is None:
        return states
    return states._replace(clock_m=states.clock_m + np.append(clock_datum_m(ephemerides), 0)[record])


def _aligned(
    states: States, satellite: pd.Categorical, time_s: Floats, product: pd.DataFrame, earlier: Orbits
) -> States:
    """A product's states, less its constellation's median difference from `earlier` in clock and in height.

    The first is the difference of time scales, the second the antenna's offset from the centre of mass. Both are taken
    on a fixed grid of times from the orbit files alone, so they do not depend on the extent of a log.
    """
    if earlier.ephemerides is None and not earlier.precise:
        return states
    family = _families(np.array(satellite.categories, "U3"))[satellite.codes]
    names = np.array(product["satellite"].unique(), "U3")
    names = names[np.isin(names.astype("U1"), np.array(satellite.unique(), "U1"))]
    cell = np.floor(time_s / _ALIGNMENT_STEP_S)
    grid_s = np.union1d(np.unique(cell), np.unique(cell) + 1) * _ALIGNMENT_STEP_S
    pairs, pair_s = pd.Categorical(np.tile(names, len(grid_s))), np.repeat(grid_s, len(names))

    reference = satellite_states(earlier, pairs, pair_s)
    own = _on_broadcast_datum(precise_states(product, pairs, pair_s), earlier.ephemerides, reference.record)
    height_m = dot(own.position_m - reference.states.position_m, own.position_m) / length(own.position_m)
    # Height less clock is what a range sees, and varies less between satellites than either.
    range_m = height_m - (own.clock_m - reference.states.clock_m)
    differences = np.where(reference.unhealthy, np.nan, [height_m, range_m]).reshape(2, len(grid_s), len(names))

    offsets = np.zeros((2, len(time_s)))
    for label in np.unique(family):
        rows, members = family == label, (_families(names) == label, names.astype("U1") == chr(label % 256))
        for offset, difference in zip(offsets, differences, strict=True):
            kin, system = (pd.DataFrame(difference[:, columns]).median(axis=1) for columns in members)
            offset[rows] = _between(time_s[rows], grid_s, kin.fillna(system).to_numpy())
    position_m = states.position_m * (1 - offsets[0] / length(states.position_m))[:, None]
    return states._replace(position_m=position_m, clock_m=states.clock_m - offsets[0] + offsets[1])


def _families(names: NDArray[np.str_]) -> Indices:
    """The code of the system's letter, plus 256 for BeiDou-2, whose clocks stand metres from BeiDou-3's."""
    return np.array([ord(name[0]) + 256 * ("C01" <= name <= LAST_BEIDOU_2) for name in names], np.intp)


def _between(time_s: Floats, grid_s: Floats, values: Floats) -> Floats:
    """Linear interpolation that holds one neighbour's value where the other is NaN, and is zero where both are."""
    index = np.searchsorted(grid_s, time_s, side="right")
    left, right = values[index - 1], values[index]
    left, right = np.where(np.isnan(left), right, left), np.where(np.isnan(right), left, right)
    return np.nan_to_num(left + (right - left) * (time_s - grid_s[index - 1]) / _ALIGNMENT_STEP_S)
