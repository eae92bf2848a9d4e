"""GLONASS channels from the observations, for files that do not list them."""

import numpy as np
import pandas as pd

from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.rows import at, codes_of, epochs_of, group_median, letters, previous_rows, tracks_of, wavelength_m
from gnssjax.gnss.signals import GLONASS_CHANNELS, frequency_hz

_PER_CHANNEL = float(frequency_hz("R", 1, 1) / frequency_hz("R", 1, 0) - 1)  # the same on both bands
_LARGEST_ERROR = 0.12  # channels: a wrong rounding is then over four standard errors away
_MISFIT_M = 20.0


def infer_channels(observations: pd.DataFrame) -> pd.DataFrame:
    """The table with missing GLONASS frequencies filled in wherever the data leave no doubt.

    The pseudorange's change over the carrier's is the wavelength. Neighbouring channels differ by 3.5 m in every
    10 km, which a few minutes of carrier resolve.
    """
    frequency = observations["frequency_hz"].to_numpy()
    if not np.isnan(frequency).any():
        return observations
    band = letters(observations["signal"])
    divided = (letters(observations["satellite"]) == "R") & np.isin(band, ["1", "2"])
    nominal_hz = np.full(len(band), np.nan)
    nominal_hz[divided] = np.where(band[divided] == "1", frequency_hz("R", 1, 0), frequency_hz("R", 2, 0))

    code_m, cycles = observations["pseudorange_m"].to_numpy(), observations["carrier_cycles"].to_numpy()
    carrier_m = cycles * np.where(divided, SPEED_OF_LIGHT_MPS / nominal_hz, wavelength_m(observations))
    previous = previous_rows(tracks_of(observations), np.isfinite(code_m + carrier_m))
    epoch = epochs_of(observations)[0]
    locked = (observations["loss_of_lock"].to_numpy() & 1 == 0) & (epoch - epoch[previous] == 1)
    moved_m = np.where(locked, carrier_m - at(carrier_m, previous), np.nan)
    gained_m = moved_m - (code_m - at(code_m, previous))
    # Some receivers let code and carrier drift apart; the signals of known wavelength show by how much.
    drift_m = np.nan_to_num(group_median(np.where(divided, np.nan, gained_m), epoch, least=3))
    gained_m -= drift_m

    satellite, names = codes_of(observations["satellite"])
    rows = np.flatnonzero(divided & (np.abs(moved_m) > 1))
    rough = group_median(gained_m[rows] / moved_m[rows], satellite[rows]).clip(-7 * _PER_CHANNEL, 7 * _PER_CHANNEL)
    misfit_m = gained_m[rows] - rough * moved_m[rows]
    rows, misfit_m = rows[np.abs(misfit_m) < _MISFIT_M], misfit_m[np.abs(misfit_m) < _MISFIT_M]

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(satellite[rows], values, len(names))

    with np.errstate(invalid="ignore", divide="ignore"):
        one_channel_m = _PER_CHANNEL * total(np.abs(moved_m[rows] - gained_m[rows]))
        estimate = total(gained_m[rows] * np.sign(moved_m[rows])) / one_channel_m
        # Noise cancels within a run of steps, so only the runs' ends count; a metre more allows for slow multipath.
        runs = total(~np.isin(previous[rows], rows))
        error = np.sqrt(runs * (1 + total(misfit_m**2) / total(None))) / one_channel_m
    channel = np.round(estimate)
    sure = (error < _LARGEST_ERROR) & (np.abs(estimate - channel) < 0.3) & np.isin(channel, GLONASS_CHANNELS)
    channel[~sure] = np.nan
    stated = divided & np.isfinite(frequency)  # by another of the files joined
    channel[satellite[stated]] = np.round((frequency[stated] / nominal_hz[stated] - 1) / _PER_CHANNEL)

    missing = divided & ~stated
    frequency = frequency.copy()
    frequency[missing] = frequency_hz("R", np.where(band[missing] == "1", 1, 2), channel[satellite[missing]])
    return observations.assign(frequency_hz=frequency)
