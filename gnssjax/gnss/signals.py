"""Constellations and carrier frequencies, by their RINEX letters and band digits (RINEX 4.02, section 5.2)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

SYSTEM_NAMES = {"G": "GPS", "R": "GLONASS", "E": "Galileo", "C": "BeiDou", "J": "QZSS", "I": "NavIC", "S": "SBAS"}
GLONASS_CHANNELS = range(-7, 7)

_BANDS_MHZ = {
    "G": {1: 1575.42, 2: 1227.60, 5: 1176.45},
    "R": {1: 1602.0, 2: 1246.0, 3: 1202.025, 4: 1600.995, 6: 1248.06},
    "E": {1: 1575.42, 5: 1176.45, 6: 1278.75, 7: 1207.14, 8: 1191.795},
    "C": {1: 1575.42, 2: 1561.098, 5: 1176.45, 6: 1268.52, 7: 1207.14, 8: 1191.795},
    "J": {1: 1575.42, 2: 1227.60, 5: 1176.45, 6: 1278.75},
    "I": {1: 1575.42, 5: 1176.45, 9: 2492.028},
    "S": {1: 1575.42, 5: 1176.45},
}
_GLONASS_SPACING_HZ = {1: 562_500.0, 2: 437_500.0}


def frequency_hz(system: ArrayLike, band: ArrayLike, channel: ArrayLike = np.nan) -> NDArray[np.float64]:
    """Carrier frequencies. The arguments broadcast.

    `system` is a letter ("G"), `band` a digit (1 or "1"), and `channel` the GLONASS frequency number, which other
    signals ignore. An unknown band, or GLONASS band 1 or 2 with a NaN channel, gives NaN.
    """
    system, band = np.broadcast_arrays(np.asarray(system, "U1"), np.asarray(band).astype(np.int64))
    centre_hz, spacing_hz = np.full(system.shape, np.nan), np.zeros(system.shape)
    for letter in _BANDS_MHZ.keys() & set(np.unique(system)):
        of_system = system == letter
        for digit, megahertz in _BANDS_MHZ[letter].items():
            here = of_system & (band == digit)
            centre_hz[here] = round(megahertz * 1e6)
            spacing_hz[here] = _GLONASS_SPACING_HZ.get(digit, 0.0) if letter == "R" else 0.0
    return centre_hz + np.where(spacing_hz > 0, spacing_hz * np.asarray(channel, np.float64), 0.0)
