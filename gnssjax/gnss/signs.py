"""Doppler or carrier that was logged with the wrong sign."""

import logging

import numpy as np
import pandas as pd

from gnssjax.gnss.rows import at, previous_rows, tracks_of, wavelength_m

_SAMPLE_ROWS = 4000
_CLEAR_RATE_MPS = 100.0


def with_right_signs(observations: pd.DataFrame, source: object) -> pd.DataFrame:
    """The table with carrier or Doppler negated if it runs against the pseudoranges. `source` names it in a warning."""
    first = max(0, (len(observations) - _SAMPLE_ROWS) // 2)
    sample = observations.iloc[first : first + _SAMPLE_ROWS]
    previous = previous_rows(tracks_of(sample), np.ones(len(sample), bool))
    time_s, code_m, cycles = (
        sample[name].to_numpy() - at(sample[name].to_numpy(), previous)
        for name in ("gps_time_s", "pseudorange_m", "carrier_cycles")
    )
    code_m[np.abs(code_m) < _CLEAR_RATE_MPS * time_s] = np.nan
    for name, step in {"carrier_cycles": cycles, "doppler_hz": -sample["doppler_hz"].to_numpy() * time_s}.items():
        ratio = step * wavelength_m(sample) / code_m
        if np.count_nonzero(np.abs(ratio + 1) < 0.5) > max(10, np.isfinite(ratio).sum() / 2):
            logging.getLogger(__name__).warning(
                "%s: %s runs against the pseudoranges. Its sign is reversed.", source, name
            )
            observations = observations.assign(**{name: -observations[name]})
    return observations
