"""How a network does on a drive that it never saw, and the bounds that follow from that."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.positioning.bounds import Calibration, bound_columns, calibrate, calibrate_outages
from gnssjax.positioning.epochs import reference_track
from gnssjax.positioning.learned.examples import Drive, true_offsets
from gnssjax.positioning.learned.model import solve_epochs
from gnssjax.positioning.learned.solver import Parameters
from gnssjax.positioning.pieces import count_satellites, solve_in_pieces
from gnssjax.positioning.settings import solve_classical

Errors = dict[str, NDArray]

FULL_DRIVE = 700  # epochs with truth; a recording with fewer counts for less
_OUTAGE_S, _OUTAGE_EVERY_S = 60, 180
_FITTED_SHARE = 0.965  # of the calibration's own drives, to cover 95% of a drive that it has not seen
_SPARED = (0, 2)  # satellites, in each kind of outage


def _with_outages(drive: Drive, spared: int) -> pd.DataFrame:
    """The measurements with a minute in every three lost, but for those of the satellites most often seen in it."""
    measurements = drive.measurements
    number, since_s = np.divmod(measurements["gps_time_s"] - drive.fixes["gps_time_s"].iloc[0], _OUTAGE_EVERY_S)
    during = since_s >= _OUTAGE_EVERY_S - _OUTAGE_S
    names = pd.MultiIndex.from_arrays([number, measurements["satellite"]])
    kept = names[during].value_counts().groupby(level=0).head(spared).index
    return measurements[~during | names.isin(kept)]


def left_out_errors(parameters: Parameters, drive: Drive, member: int, *, forward_only: bool) -> list[Errors]:
    """One network's errors at the epochs with truth, and what the bounds are made from.

    The first item is of the recording as it is, and has `robust`'s errors too. The others have outages cut into it.
    """
    reference_m, time_s = reference_track(drive.fixes), drive.fixes["gps_time_s"].to_numpy()
    target_m = true_offsets(drive, reference_m)
    alone = parameters._replace(members={name: x[member : member + 1] for name, x in parameters.members.items()})
    solve = partial(solve_in_pieces, time_s=time_s, reference_m=reference_m, forward_only=forward_only)
    runs = []
    for measurements in (drive.measurements, *(_with_outages(drive, spared) for spared in _SPARED)):
        found = solve(partial(solve_epochs, alone, forward_only=forward_only), measurements)
        runs.append(
            {"covariance_m2": found.covariance_m2, "signs": found.signs, "error_m": found.offset_m - target_m}
            | {"satellites": count_satellites(measurements, len(time_s))}
        )
    robust = solve(partial(solve_classical, parameters.settings, forward_only=forward_only), drive.measurements)
    runs[0]["robust_m"] = robust.offset_m - target_m
    return [{name: x[np.isfinite(target_m[:, 0])] for name, x in run.items()} for run in runs]


def _joined(runs: Sequence[Errors]) -> Errors:
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0] if name != "robust_m"}


def calibrate_on(errors: Sequence[list[Errors]]) -> Calibration:
    """The calibration from some recordings' `left_out_errors`. Each has the same say in its shape."""
    whole, sizes = _joined([runs[0] for runs in errors]), np.array([len(runs[0]["signs"]) for runs in errors])
    weight = np.repeat(1 / np.maximum(sizes, FULL_DRIVE), sizes)
    calibration = calibrate(whole["covariance_m2"], whole["signs"], whole["error_m"], weight, share=_FITTED_SHARE)
    cut = [run | {"recording": np.full(sizes[n], n)} for n, runs in enumerate(errors) for run in runs[1:]]
    return calibrate_outages(calibration, **_joined(cut))


def summarise_errors(errors: Errors, calibration: Calibration) -> dict[str, float]:
    """The scores and the bounds' record on one recording."""
    ours_m, robust_m = (np.hypot(*errors[name].T[:2]) for name in ("error_m", "robust_m"))
    columns = bound_columns(calibration, errors["covariance_m2"], errors["signs"], satellites=errors["satellites"])
    bound_m = columns["bound95_m"]
    figures = {
        "epochs": len(ours_m),
        "robust_m": np.percentile(robust_m, [50, 95]).mean(),
        "learned_m": np.percentile(ours_m, [50, 95]).mean(),
        "p95_m": np.percentile(ours_m, 95),
        "median_bound_m": np.median(bound_m),
        "covered": np.mean(ours_m <= bound_m),
    }
    return {name: round(float(value), 3) for name, value in figures.items()}
