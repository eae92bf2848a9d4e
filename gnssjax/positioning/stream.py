"""The forward-only `learned` method, one epoch at a time: `state = init()`, then `state, row = step(state, ...)`."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.compiling import outer_jit
from gnssjax.exceptions import ConvergenceError, InputError
from gnssjax.gnss.frames import ecef_to_geodetic
from gnssjax.gnss.snapshot import solve_position
from gnssjax.positioning.bounds import bound_columns, check_levels
from gnssjax.positioning.epochs import (
    ABSURD_M,
    CARRIER,
    CODE,
    LANES_PER_GROUP,
    LONGEST_LINK_S,
    RATE,
    SLIP_MPS,
    Epochs,
    is_wide_band,
    less_geometry,
    local_axes,
)
from gnssjax.positioning.learned.model import LearnedModel, load_pretrained
from gnssjax.positioning.learned.solver import Parameters, solve_learned

_NEEDED = ("satellite", "signal", "corrected_range_m", "sat_x_m", "sat_y_m", "sat_z_m")
_LOST_M = 60.0  # With a wider bound, or after a longer step than the next, a snapshot fix is the better reference.
_LONGEST_COAST_S = 5.0
_BIAS_EPOCHS, _LARGEST_BIAS_STEP_M = 100, 10.0


class Lanes(NamedTuple):
    """Which signal each lane holds, and what the next epoch needs of it."""

    signals: dict[tuple[str, str], int]  # satellite and signal, to lane
    groups: dict[tuple[str, str], int]  # constellation and signal, to group
    seen_s: NDArray[np.float64]
    residual: NDArray[np.float64]  # [kind, lane]: the last epoch's rate, and its carrier before differencing
    bias_m: NDArray[np.float64]
    sightings: NDArray[np.float64]  # of each group's bias


class StreamState(NamedTuple):
    """All that `step` remembers. A step never changes the state that it is given."""

    model: LearnedModel
    on_device: Parameters
    levels: list[float]
    lanes: Lanes
    memory: Any = None  # of the rounds; None until the first fix
    time_s: float = -np.inf
    reference_m: Any = None
    position_m: Any = None
    velocity_mps: Any = None
    bound_m: float = np.inf
    left_out: int = 0  # measurements that found no lane


def init(model: LearnedModel | None = None, *, levels: Iterable[float] = (), signals: int = 64) -> StreamState:
    """The state before the first epoch, with room for `signals` at once. By default the model is the one that ships."""
    if signals < LANES_PER_GROUP:
        raise InputError(f"Room for {signals} signals is too little for a fix. Ask for at least {LANES_PER_GROUP}.")
    model, groups = model or load_pretrained(), np.zeros(signals // LANES_PER_GROUP)
    lanes = Lanes({}, {}, np.full(signals, -np.inf), np.full((3, signals), np.nan), groups, groups)
    return StreamState(model, jax.device_put(model.forward), check_levels(levels), lanes)


def _medians(values: NDArray, group: NDArray, count: int) -> NDArray:
    """The median of each group's finite values, or NaN."""
    known = np.isfinite(values)
    values, group = values[known], group[known]
    ordered, size = np.append(values[np.lexsort((values, group))], np.nan), np.bincount(group, minlength=count)
    first = np.cumsum(size) - size
    return np.where(size > 0, (ordered[first + (size - 1) // 2] + ordered[first + size // 2]) / 2, np.nan)


def _centred(values: NDArray) -> NDArray:
    """Each row [kind, signal] less its median."""
    kind = np.arange(len(values)).repeat(values.shape[1])
    return values - _medians(values.ravel(), kind, len(values))[:, None]


def _assign(lanes: Lanes, names: list[tuple[str, str]], time_s: float) -> tuple[Lanes, NDArray, NDArray, NDArray]:
    """The new tables, each signal's lane (-1 if there is no room) and group, and whether each lane goes on a pass."""
    going_on = time_s - lanes.seen_s <= LONGEST_LINK_S
    signals, groups = {name: k for name, k in lanes.signals.items() if going_on[k]}, dict(lanes.groups)
    free, places = np.flatnonzero(~going_on).tolist(), {}
    for row, name in enumerate(names):
        group = groups.setdefault((name[0][0], name[1]), len(groups))
        if name not in signals and free and group < len(lanes.bias_m):
            signals[name] = free.pop(0)
        places[row] = signals.get(name, -1), group
    lane, group = np.array(list(places.values()), int).reshape(-1, 2).T
    return lanes._replace(signals=signals, groups=groups), lane, group, going_on


def _lay_out(
    state: StreamState, time_s: float, reference_m: NDArray, axes: NDArray, names: list, read: Any
) -> tuple[Epochs, Lanes, int]:
    """What `epochs.lay_out` makes of a recording, for one epoch; the new lanes; and how many signals have one."""
    lanes, lane, group, same_pass = _assign(state.lanes, names, time_s)
    placed, size, groups = lane >= 0, len(same_pass), len(lanes.bias_m)
    lane, group = lane[placed], group[placed]
    started = state.memory is not None
    step_s, moved_m = (time_s - state.time_s, reference_m - state.reference_m) if started else (1.0, np.zeros(3))

    def column(name: str) -> NDArray:
        return read(name)[placed]

    def spread(values: NDArray, empty: float = 0, dtype: type = np.float32) -> NDArray:
        grid: NDArray = np.full((*values.shape[:-1], size), empty, dtype)
        grid[..., lane] = np.where(np.isnan(values), empty, values)
        return grid

    sight, raw = less_geometry(column, reference_m)
    before = np.where(same_pass, lanes.residual, np.nan)[:, lane]
    carried_m = np.where(column("loss_of_lock") % 2 == 1, np.nan, raw[CARRIER] - before[CARRIER] - sight @ moved_m)
    residual = _centred(np.stack([raw[CODE], raw[RATE], carried_m]))
    raw[RATE] = residual[RATE]
    slip_m = _centred(residual[CARRIER:] - (residual[RATE] + before[RATE]) / 2 * step_s)[0]
    residual[CARRIER, np.abs(slip_m) > SLIP_MPS * step_s] = np.nan
    residual[np.abs(residual) > ABSURD_M] = np.nan

    median_m = _medians(residual[CODE], group, groups)
    news_m = median_m - median_m[0] - lanes.bias_m
    sightings = np.minimum(lanes.sightings + np.isfinite(news_m), _BIAS_EPOCHS)
    limit_m = np.where(sightings > 1, _LARGEST_BIAS_STEP_M, np.inf)
    bias_m = lanes.bias_m + np.clip(np.nan_to_num(news_m), -limit_m, limit_m) / np.maximum(sightings, 1)
    seen_s = lanes.seen_s.copy()
    seen_s[lane] = time_s
    stated = ("cn0_dbhz", "pseudorange_sigma_m", "model_scale_m", "model_df")
    epochs = Epochs(
        np.array([step_s], np.float32),
        np.array([axes @ moved_m], np.float32),
        spread(-axes @ sight.T).T[None],
        spread(residual)[:, None],
        spread(np.isfinite(residual), dtype=bool)[:, None],
        same_pass[None],
        spread(np.arange(groups)[:, None] == group).T,
        spread(residual[CODE] - median_m[group])[None],
        np.array([bias_m], np.float32),
        spread(is_wide_band(column("frequency_hz")), dtype=bool)[None],
        spread(np.array([name[0][0] == "R" for name in names], bool)[placed], dtype=bool)[None],
        *spread(np.stack([column(name) for name in stated]))[:, None],
    )
    residual = spread(raw, np.nan, np.float64)
    return epochs, lanes._replace(seen_s=seen_s, residual=residual, bias_m=bias_m, sightings=sightings), len(lane)


def _reference(state: StreamState, time_s: float, names: list[tuple[str, str]], read: Any) -> NDArray | None:
    """A point near the receiver: where it is expected, or a snapshot fix."""
    step_s = time_s - state.time_s
    if names and (state.bound_m > _LOST_M or step_s > _LONGEST_COAST_S):
        satellite_m = np.stack([read(f"sat_{axis}_m") for axis in "xyz"], 1)
        group = np.unique([satellite[0] + signal[0] for satellite, signal in names], return_inverse=True)[1]
        fix_m = solve_position(np.zeros_like(group), 1, satellite_m, read("corrected_range_m"), 5.0, group).vector[0]
        if np.isfinite(fix_m).all() and abs(ecef_to_geodetic(fix_m)[2]) < 1e5:
            return fix_m
    return None if state.memory is None else state.position_m + state.velocity_mps * min(step_s, LONGEST_LINK_S)


def _solve(parameters: Parameters, epochs: Epochs, memory: Any) -> tuple[Any, Any]:
    result, velocity_mps, memory = solve_learned(parameters, epochs, memory, forward_only=True)
    return (result.offset_m[0], velocity_mps[0], result.covariance_m2[0], result.signs[0]), memory


_advance = outer_jit(_solve)


def step(state: StreamState, time_s: float, measurements: Mapping[str, Any] | Any) -> tuple[StreamState, dict | None]:
    """The next state, and the track's row for the epoch at GPS time `time_s`: None until there has been a fix.

    `measurements` is that epoch's rows of the table that `measure` returns, as a frame or as arrays by column name.
    In an outage, give one with no rows, or `{}`.
    """
    if not state.time_s < time_s < np.inf:
        raise InputError(f"The epoch at {time_s} s does not follow that at {state.time_s} s. Give epochs in order.")
    if isinstance(measurements, pd.DataFrame):  # One conversion costs less than reading a few columns.
        columns = zip(measurements.columns.tolist(), measurements.to_numpy(na_value=np.nan).T, strict=True)
        measurements = dict(columns) if len(measurements) else {}
    if len(measurements) and (absent := [name for name in _NEEDED if name not in measurements]):
        raise InputError(f"The epoch has no column {', '.join(absent)}. Give its rows of the table from `measure`.")
    names = list(zip(*(np.asarray(measurements[n]) for n in _NEEDED[:2]), strict=True)) if len(measurements) else []
    if len(set(names)) < len(names):
        raise InputError("A signal appears twice. Give the measurements of one epoch at a time.")

    @cache
    def read(name: str) -> NDArray[np.float64]:
        return np.asarray(measurements[name], np.float64) if name in measurements else np.full(len(names), np.nan)

    if (reference_m := _reference(state, time_s, names, read)) is None:
        return state._replace(time_s=time_s), None
    axes = local_axes(reference_m)
    epochs, lanes, count = _lay_out(state, time_s, reference_m, axes, names, read)
    memory = state.memory
    if memory is None:
        memory = jax.tree.map(
            lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(_solve, state.on_device, epochs, None)[1]
        )
    found, memory = _advance(state.on_device, epochs, memory)
    offset_m, velocity_mps, covariance_m2, signs = map(np.asarray, found)
    if not np.isfinite(offset_m.sum() + covariance_m2.sum()):
        raise ConvergenceError(f"The filter found no finite position at {time_s} s. Go on from the last state.")
    position_m = reference_m + offset_m @ axes
    row: dict[str, Any] = dict(zip(("lat_deg", "lon_deg", "height_m"), ecef_to_geodetic(position_m), strict=True))
    row |= bound_columns(
        state.model.forward.calibration, covariance_m2, signs, state.levels, len({name[0] for name in names})
    )
    row = {"gps_time_s": time_s} | {name: float(value) for name, value in row.items()} | {"signals": count}
    now = memory, time_s, reference_m, position_m, velocity_mps @ axes, row["bound95_m"]
    return StreamState._make((*state[:3], lanes, *now, state.left_out + len(names) - count)), row
