"""Pseudoranges smoothed with the carrier, or with Doppler where the carrier slips or is missing."""

import numpy as np
import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.gnss.arcs import CODE_JUMP_M, Steps, clock_steps, find_steps, number_runs
from gnssjax.gnss.rows import Floats, Indices, at, next_rows

LONGEST_DOPPLER_STEP_S = 2.5


def hatch_filter(observations: pd.DataFrame, window: int = 2) -> pd.DataFrame:
    """The table with pseudoranges smoothed over past epochs (Hatch, 1982; Mohanty and Gao, 2024, section 2.1).

    Each is 1/n of the measurement plus the rest of the last smoothed value carried forward, where n counts up to
    `window`. The filter starts again where neither carrier nor Doppler links two epochs.
    """
    if window < 1:
        raise InputError(f"A Hatch filter's window is at least 1 epoch, not {window}.")
    previous, surprise_m = _links(find_steps(observations))
    run = number_runs(previous)
    memory = 1 - 1 / np.minimum(pd.Series(run).groupby(run, sort=False).cumcount().to_numpy() + 1, window)
    # change = memory · (previous change − surprise), solved by doubling the reach of each row.
    change_m = -memory * np.nan_to_num(surprise_m)
    while memory.max(initial=0) > 1e-12:
        change_m, memory, previous = (
            change_m + memory * change_m[previous],
            memory * memory[previous],
            previous[previous],
        )
    return _changed(observations, change_m)


def smooth_symmetric(observations: pd.DataFrame, window: int = 5) -> pd.DataFrame:
    """The table with each pseudorange averaged with its neighbours on both sides (Dorahy et al., 2026, section 2).

    Neighbours are carried to the epoch by carrier or Doppler. Near a gap, the average is over those that are linked.
    """
    if window < 1 or window % 2 == 0:
        raise InputError(f"A symmetric window is an odd number of epochs, not {window}.")
    previous, surprise_m = _links(find_steps(observations))
    following = next_rows(previous)
    total_m, count = np.zeros(len(previous)), np.ones(len(previous))
    for neighbour, step_m in (previous, -surprise_m), (following, at(surprise_m, following)):
        offset_m = np.zeros(len(previous))
        for _ in range(window // 2):
            offset_m = step_m + at(offset_m, neighbour)
            total_m += np.nan_to_num(offset_m)
            count += np.isfinite(offset_m)
    return _changed(observations, total_m / count)


def _links(steps: Steps) -> tuple[Indices, Floats]:
    """The row that each is carried forward from, or -1, and how much further the pseudorange stepped than foreseen."""

    def surprise_m(step_m: Floats) -> Floats:
        excess_m = steps.code_m - step_m
        excess_m -= clock_steps(excess_m, steps.epoch)
        return np.where(np.abs(excess_m) < CODE_JUMP_M, excess_m, np.nan)

    by_carrier_m = surprise_m(steps.carrier_m)
    by_doppler_m = surprise_m(np.where(steps.time_s < LONGEST_DOPPLER_STEP_S, steps.doppler_m, np.nan))
    found_m = np.where(np.isnan(by_carrier_m), by_doppler_m, by_carrier_m)
    return np.where(np.isnan(found_m), -1, steps.previous), found_m


def _changed(table: pd.DataFrame, change_m: Floats) -> pd.DataFrame:
    ranges = [name for name in ("pseudorange_m", "corrected_range_m") if name in table]
    return table.assign(**{name: table[name] + change_m for name in ranges})
