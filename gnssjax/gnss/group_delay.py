"""The delay of each signal inside a satellite, relative to the satellite's broadcast clock."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.rows import Floats

LAST_BEIDOU_2 = "C18"
# Squared ratios of frequencies, which are given in units of 10.23 MHz.
_L2, _E5A, _E5B, _E5 = ((154 / other) ** 2 for other in (120, 115, 118, 116.5))
_B1_OVER_B3 = (152.6 / 124) ** 2


def galileo_uses_e5a(ephemerides: pd.DataFrame) -> NDArray[np.bool_]:
    """Which records are Galileo's F/NAV, whose clock is for E1 with E5a, where I/NAV's is for E1 with E5b."""
    source = np.nan_to_num(np.asarray(ephemerides.get("data_source", 0), np.float64)).astype(np.int64)
    return ephemerides["satellite"].str.startswith("E").to_numpy(bool) & (source & 0x102 != 0) & (source & 0x200 == 0)


def _broadcast_delays_m(ephemerides: pd.DataFrame) -> tuple[Floats, Floats, NDArray[np.str_]]:
    first, second = SPEED_OF_LIGHT_MPS * np.nan_to_num(ephemerides.reindex(columns=["tgd1_s", "tgd2_s"]).to_numpy()).T
    return first, second, ephemerides["satellite"].to_numpy().astype("U1")


def group_delays_m(ephemerides: pd.DataFrame) -> Floats:
    """Delays as [record, RINEX band 0 to 9], to be taken off a pseudorange.

    The legacy messages give none for GLONASS, GPS L5, Galileo E6 or BeiDou-3's new signals. L5, E6 and B1C take the
    delay of the first frequency, and the others zero.
    """
    first, second, system = _broadcast_delays_m(ephemerides)
    e1 = np.where(galileo_uses_e5a(ephemerides), first, second)
    gps = {1: first, 2: _L2 * first, 5: first}
    galileo = {1: e1, 5: e1 + (_E5A - 1) * first, 7: e1 + (_E5B - 1) * second, 8: e1 + (_E5 - 1) * first}
    # BeiDou-3 sends no B2I, and fills that field with a copy of B1I's delay.
    beidou = {2: first, 1: first, 7: np.where(ephemerides["satellite"] <= LAST_BEIDOU_2, second, 0)}
    delays = np.zeros((len(ephemerides), 10))
    for letter, bands in ("G", gps), ("J", gps), ("E", galileo | {6: e1}), ("C", beidou):
        rows = system == letter
        for band, delay in bands.items():
            delays[rows, band] = delay[rows]
    return delays


def clock_datum_m(ephemerides: pd.DataFrame) -> Floats:
    """For each record, its clock less an SP3 clock that keeps the same time.

    SP3 clocks are for the ionosphere-free pairs L1/L2, E1/E5a and B1I/B3I. BeiDou broadcasts its clock for B3I alone.
    """
    first, second, system = _broadcast_delays_m(ephemerides)
    inav = (system == "E") & ~galileo_uses_e5a(ephemerides)
    return np.select([inav, system == "C"], [second - first, first * _B1_OVER_B3 / (_B1_OVER_B3 - 1)], 0.0)
