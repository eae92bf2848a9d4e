"""Android's numbers for constellations, satellites and carriers, as RINEX names."""

import numpy as np
import pandas as pd

from gnssjax.gnss.signals import GLONASS_CHANNELS, frequency_hz

# ConstellationType: RINEX letter, Svid of satellite 0, number of satellites.
_SYSTEMS = {1: ("G", 0, 32), 2: ("S", 100, 58), 3: ("R", 0, 24), 4: ("J", 192, 10), 5: ("C", 0, 63)}
_SYSTEMS |= {6: ("E", 0, 36), 7: ("I", 0, 14)}
# Each band's signal where the log gives no CodeType. The first is assumed where it gives no frequency either.
_SIGNALS = {
    "G": ("1C", "5Q", "2L"),
    "S": ("1C", "5I"),
    "R": ("1C", "2C"),
    "J": ("1C", "5Q", "2L"),
    "C": ("2I", "1P", "5P", "7I", "6I"),
    "E": ("1C", "5Q", "7Q", "6C"),
    "I": ("5A", "1P", "9A"),
}
_TOLERANCE_HZ = 2e6


def _name(constellation: float, svid: float, carrier_hz: float, code: str) -> tuple[str | None, str | None, float]:
    system, offset, count = _SYSTEMS.get(int(constellation), ("", 0, 0))
    if not 0 < svid - offset <= count:  # GLONASS above 24 names a channel, which two satellites share
        return None, None, np.nan
    satellite, signals = f"{system}{int(svid) - offset:02d}", _SIGNALS[system]
    if carrier_hz:
        channels = GLONASS_CHANNELS if system == "R" else [0]
        known = [(signal, float(frequency_hz(system, signal[0], k))) for signal in signals for k in channels]
        near = [pair for pair in known if abs(pair[1] - carrier_hz) < _TOLERANCE_HZ]
        if not near:
            return satellite, None, np.nan
        signal, nominal_hz = min(near, key=lambda pair: abs(pair[1] - carrier_hz))
    else:
        signal = signals[0]
        nominal_hz = np.nan if system == "R" else float(frequency_hz(system, signal[0], 0))
    if len(code) == 1 and code.isalpha() and system + signal != "C2I":
        signal = signal[0] + code.upper()
    return satellite, signal, nominal_hz


def identify(constellation: pd.Series, svid: pd.Series, carrier_hz: pd.Series, code: pd.Series) -> pd.DataFrame:
    """`satellite`, `signal` and nominal `frequency_hz` of each row; missing where they cannot be told."""
    keys = pd.DataFrame({"constellation": constellation, "svid": svid, "carrier_hz": carrier_hz.round(-4)})
    keys = keys.replace([np.inf, -np.inf], np.nan).fillna(0).assign(code=code.astype("str").fillna("").str.strip())
    kind = keys.groupby(list(keys.columns), sort=False).ngroup().to_numpy()
    names = [_name(*key) for key in keys.drop_duplicates().itertuples(index=False)]
    table = pd.DataFrame(names, columns=["satellite", "signal", "frequency_hz"])
    table = table.astype({"satellite": "category", "signal": "category", "frequency_hz": float})
    return table.iloc[kind].set_axis(svid.index)
