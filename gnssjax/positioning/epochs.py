"""From tables to the padded float32 arrays that the filters take. The big numbers stay here, in float64.

The device sees residuals about a reference track, in the east, north, up axes of each of its points. Nothing in an
epoch's row depends on a later epoch.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from numpy.typing import NDArray

from gnssjax.gnss.frames import ecef_to_geodetic, enu_axes

Values = Any  # NumPy arrays on the host, JAX arrays under a transformation

CODE, RATE, CARRIER = range(3)
LONGEST_LINK_S = 35.0  # A signal unseen for longer starts a new pass, and its carrier is not differenced.
LANES_PER_GROUP = 4
_WILD_FIX_M = 3000.0
ABSURD_M = 50_000.0  # A whole millisecond of range is 300 km.
SLIP_MPS = 2.0  # Carrier that disagrees with Doppler by this much has slipped.
_WIDE_BAND_HZ = (1.17e9, 1.21e9)  # L5, E5 and B2, whose codes are ten times as fast.


class Epochs(NamedTuple):
    """A recording, padded. A lane holds one signal of one satellite at a time, and only ever one group's.

    The three kinds of measurement are CODE (metres), RATE (metres a second) and CARRIER (metres since the last
    epoch). Each residual is `design @ x` plus a receiver clock term and noise, where x is the offset from the
    reference track, the velocity or the displacement. A group is the signals that share a receiver bias.
    """

    step_s: Float[Values, " epoch"]
    reference_step_m: Float[Values, "epoch 3"]
    design: Float[Values, "epoch lane 3"]
    residual: Float[Values, "kind epoch lane"]
    valid: Bool[Values, "kind epoch lane"]
    same_pass: Bool[Values, "epoch lane"]  # False where the lane passes to another signal
    group: Float[Values, "lane group"]  # one-hot
    stray_m: Float[Values, "epoch lane"]  # a code residual less its group's median at that epoch
    bias_m: Float[Values, "epoch group"]  # a first guess at each group's bias
    wide_band: Bool[Values, "epoch lane"]
    glonass: Bool[Values, "epoch lane"]
    cn0_dbhz: Float[Values, "epoch lane"]  # 0 where unknown, as are the next three
    reported_sigma_m: Float[Values, "epoch lane"]
    model_scale_m: Float[Values, "epoch lane"]
    model_df: Float[Values, "epoch lane"]


def bucket(size: int, smallest: int, ratio: int = 2) -> int:
    """The first of `smallest`, `smallest * ratio`, ... that holds `size`."""
    while smallest < size:
        smallest *= ratio
    return smallest


def reference_track(fixes: pd.DataFrame) -> NDArray[np.float64]:
    """An ECEF point near the receiver at every epoch: its fix, or the median of the last few if that is far off."""
    solved = fixes[["x_m", "y_m", "z_m"]].dropna()
    median = solved.rolling(5, min_periods=1).quantile(0.5, interpolation="lower")
    wild = np.linalg.norm(solved - median, axis=1) > _WILD_FIX_M
    solved.loc[wild] = median.loc[wild]
    return solved.reindex(fixes.index).ffill().bfill().to_numpy()


def local_axes(position_m: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rows east, north and up at each ECEF position."""
    return enu_axes(*ecef_to_geodetic(position_m)[:2])


def is_wide_band(frequency_hz: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each signal is L5, E5 or B2."""
    return (frequency_hz > _WIDE_BAND_HZ[0]) & (frequency_hz < _WIDE_BAND_HZ[1])


def less_geometry(column: Callable[[str], NDArray[np.float64]], reference_m: NDArray) -> tuple[NDArray, NDArray]:
    """Unit vectors to the satellites, and [kind, row] the range, rate and carrier less those of a still reference."""
    sight = np.stack([column(f"sat_{axis}_m") for axis in "xyz"], 1) - reference_m
    range_m = np.linalg.norm(sight, axis=1)
    sight /= range_m[:, None]
    satellite_mps = np.stack([column(f"sat_v{axis}_mps") for axis in "xyz"], 1)
    code_m = column("corrected_range_m") - range_m - np.nan_to_num(column("model_loc_m"))
    rate_mps = column("corrected_rate_mps") - np.einsum("ni,ni->n", sight, satellite_mps)
    return sight, np.stack([code_m, rate_mps, column("corrected_carrier_m") - range_m])


def _assign_lanes(first: NDArray, last: NDArray, group: NDArray) -> tuple[NDArray[np.int64], list[int]]:
    """The lane of each pass, given its first and last epoch, and the group of each lane."""
    lanes = np.empty(len(first), np.int64)
    busy_until: list[int] = []
    groups: list[int] = []
    for i in np.argsort(first, kind="stable"):
        free = (k for k, end in enumerate(busy_until) if end < first[i] and groups[k] == group[i])
        lanes[i] = lane = next(free, len(groups))
        busy_until[lane : lane + 1], groups[lane : lane + 1] = [last[i]], [group[i]]
    return lanes, groups


def _rough_biases(code_m: pd.Series, epoch: NDArray, group: NDArray, n_epochs: int) -> tuple[NDArray, NDArray]:
    """Each residual less its group's median, and each group's running bias against the first epoch's largest."""
    n_groups = group.max() + 1
    cell = epoch * n_groups + group
    median_m = code_m.groupby(cell).median().reindex(range(n_epochs * n_groups)).to_numpy()
    by_group = median_m.reshape(n_epochs, n_groups)
    anchor = np.bincount(group[epoch == epoch.min()]).argmax()
    bias_m = pd.DataFrame(by_group - by_group[:, [anchor]]).rolling(300, min_periods=1).median().ffill().fillna(0)
    return code_m.to_numpy() - median_m[cell], bias_m.to_numpy()


def lay_out(
    measurements: pd.DataFrame, time_s: NDArray[np.float64], reference_m: NDArray[np.float64]
) -> tuple[Epochs, NDArray[np.int64]]:
    """The arrays for a table of measurements, and the lane of each of its rows.

    `time_s` and `reference_m` have a row for each value of the table's `epoch`. Optional columns `model_loc_m`,
    `model_scale_m` and `model_df` give a Student-t distribution for each pseudorange's error.
    """

    def column(name: str) -> NDArray[np.float64]:
        return measurements[name].to_numpy(np.float64) if name in measurements else np.full(len(epoch), np.nan)

    epoch = measurements["epoch"].to_numpy(np.int64)
    satellite, satellites = pd.factorize(measurements["satellite"])
    signal, signals = pd.factorize(measurements["signal"])
    system = np.array([ord(name[0]) for name in satellites])[satellite]
    group = pd.factorize(system * len(signals) + signal)[0]

    # Passes, found in the order satellite, signal, time.
    stream = satellite * len(signals) + signal
    order = np.lexsort((epoch, stream))
    starts = np.r_[True, (np.diff(stream[order]) != 0) | (np.diff(time_s[epoch[order]]) > LONGEST_LINK_S)]
    first, last = order[starts], order[np.roll(starts, -1)]
    pass_lane, lane_group = _assign_lanes(epoch[first], epoch[last], group[first])
    lane, before = np.empty_like(epoch), np.empty_like(epoch)
    lane[order], before[order] = pass_lane[np.cumsum(starts) - 1], np.roll(order, 1)
    linked = (epoch[before] == epoch - 1) & (np.nan_to_num(column("loss_of_lock")).astype(int) & 1 == 0)
    linked[first] = False

    axes, step_s = local_axes(reference_m), np.diff(time_s, prepend=time_s[0] - 1)
    reference_step_m = np.diff(reference_m, axis=0, prepend=reference_m[:1])
    sight, (code_m, rate_mps, carrier_m) = less_geometry(column, reference_m[epoch])
    moved_m = carrier_m - carrier_m[before] - np.einsum("ni,ni->n", sight, reference_step_m[epoch])
    residual = pd.DataFrame({CODE: code_m, RATE: rate_mps, CARRIER: np.where(linked, moved_m, np.nan)})
    residual -= residual.groupby(epoch).transform("median")  # Most of the receiver's clock, jumps and all.
    rate_mps = residual[RATE].to_numpy()
    slip_m = residual[CARRIER] - (rate_mps + rate_mps[before]) / 2 * step_s[epoch]
    slipped = (slip_m - slip_m.groupby(epoch).transform("median")).abs() > SLIP_MPS * step_s[epoch]
    residual[CARRIER] = residual[CARRIER].mask(slipped)
    residual = residual.mask(residual.abs() > ABSURD_M)
    stray_m, bias_m = _rough_biases(residual[CODE], epoch, group, len(time_s))

    n_epochs = bucket(len(time_s), 256)
    n_lanes = bucket(max(len(lane_group), LANES_PER_GROUP * (group.max() + 1)), 16)
    cell = epoch * n_lanes + lane

    def spread(values: NDArray, dtype: type = np.float32) -> NDArray:
        grid: NDArray = np.zeros((n_epochs * n_lanes, *values.shape[1:]), dtype)
        grid[cell] = np.nan_to_num(values)
        return grid.reshape(n_epochs, n_lanes, *values.shape[1:])

    padding = (0, n_epochs - len(time_s))
    same_pass = np.ones((n_epochs, n_lanes), bool)
    same_pass[epoch[first], pass_lane] = False
    one_hot = np.zeros((n_lanes, n_lanes // LANES_PER_GROUP), np.float32)
    one_hot[np.arange(len(lane_group)), lane_group] = 1
    epochs = Epochs(
        step_s=np.pad(step_s, padding, constant_values=1e-3).astype(np.float32),
        reference_step_m=np.pad(np.einsum("nij,nj->ni", axes, reference_step_m), (padding, (0, 0))).astype(np.float32),
        design=spread(-np.einsum("nij,nj->ni", axes[epoch], sight)),
        residual=np.stack([spread(residual[kind].to_numpy()) for kind in residual]),
        valid=np.stack([spread(residual[kind].notna().to_numpy(), bool) for kind in residual]),
        same_pass=same_pass,
        group=one_hot,
        stray_m=spread(stray_m),
        bias_m=np.pad(bias_m, (padding, (0, one_hot.shape[1] - bias_m.shape[1]))).astype(np.float32),
        wide_band=spread(is_wide_band(column("frequency_hz")), bool),
        glonass=spread(system == ord("R"), bool),
        cn0_dbhz=spread(column("cn0_dbhz")),
        reported_sigma_m=spread(column("pseudorange_sigma_m")),
        model_scale_m=spread(column("model_scale_m")),
        model_df=spread(column("model_df")),
    )
    return epochs, lane
