"""From tables to what the networks and their filter see (section 2.1 of the paper). No epoch uses a later one."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Bool, Float, Int
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.gnss.measurements import nominal_sigmas
from gnssjax.gnss.smoothing import hatch_filter
from gnssjax.gnss.snapshot import solve_position
from gnssjax.positioning.epochs import bucket, local_axes, reference_track
from gnssjax.positioning.mohanty.filter import coast

POSITION = ["x_m", "y_m", "z_m"]
_MIN_ELEVATION_DEG = 5.0
_LOWEST_L1_HZ = 1.5e9
_LONGEST_DOPPLER_STEP_S = 5.0


class Satellites(NamedTuple):
    """The nodes of each epoch, in any order. `system` is -1 in an empty place; an unknown value is 0."""

    sight: Float[ArrayLike, "*epoch node 3"]  # unit vector to the satellite: east, north and up
    residual_m: Float[ArrayLike, "*epoch node"]  # about the starting position, less its clock group's median
    cn0_dbhz: Float[ArrayLike, "*epoch node"]
    sigma_m: Float[ArrayLike, "*epoch node"]
    system: Int[ArrayLike, "*epoch node"]
    clock_group: Int[ArrayLike, "*epoch node"]


class Inputs(NamedTuple):
    """A recording, about a starting position at each epoch."""

    satellites: Satellites
    step_s: Float[ArrayLike, "*epoch"]
    control_m: Float[ArrayLike, "*epoch 3"]  # velocity times the step, less the starting position's own step
    has_doppler: Bool[ArrayLike, "*epoch"]
    has_fix: Bool[ArrayLike, "*epoch"]


def pad_epochs(tree: Any, size: int) -> Any:
    """The arrays lengthened to `size` epochs with zeros, which have no fix and take no time."""
    return jax.tree.map(lambda x: np.pad(x, [(0, size - len(x))] + [(0, 0)] * (x.ndim - 1)), tree)


def _satellite_m(measurements: pd.DataFrame) -> NDArray[np.float64]:
    return measurements[[f"sat_{name}" for name in POSITION]].to_numpy()


def smooth_and_fix(measurements: pd.DataFrame, fixes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Pseudoranges through a Hatch filter of two epochs, and the fixes solved again from them."""
    if fixes["x_m"].isna().all():
        raise InputError("No epoch has enough satellites for a fix. Check that the orbits cover the log's satellites.")
    table = hatch_filter(measurements, 2)
    position_m = solve_position(
        table["epoch"].to_numpy(),
        len(fixes),
        _satellite_m(table),
        table["corrected_range_m"].to_numpy(),
        nominal_sigmas(table)[0],
        table["clock_group"].to_numpy(),
        start_m=reference_track(fixes),
    ).vector
    return table, fixes.assign(**dict(zip(POSITION, position_m.T, strict=True)))


def _choose(measurements: pd.DataFrame, nodes: int) -> pd.DataFrame:
    """One signal of each satellite above the mask, L1 if there is one; the least noisy if there are too many."""
    table = measurements.assign(
        lower_band=measurements["frequency_hz"] < _LOWEST_L1_HZ,
        noise_m=nominal_sigmas(measurements)[0],
        depression_deg=-measurements["elevation_deg"],
    )
    table = table[table["corrected_range_m"].notna() & (table["elevation_deg"] >= _MIN_ELEVATION_DEG)]
    table = table.sort_values(["epoch", "lower_band", "noise_m", "depression_deg", "signal"])
    table = table.drop_duplicates(["epoch", "satellite"])
    table = table.assign(node=table.groupby("epoch").cumcount())
    return table[table["node"] < nodes]


def _satellites(measurements: pd.DataFrame, start_m: NDArray, axes: NDArray, nodes: int) -> Satellites:
    table = _choose(measurements, nodes)
    epoch, node, group = (table[name].to_numpy(np.int32) for name in ("epoch", "node", "clock_group"))
    sight_m = _satellite_m(table) - start_m[epoch]
    range_m = np.linalg.norm(sight_m, axis=1)
    residual_m = table["corrected_range_m"] - range_m
    residual_m -= residual_m.groupby([epoch, group]).transform("median")
    cn0_dbhz, sigma_m = table.reindex(columns=["cn0_dbhz", "pseudorange_sigma_m"]).to_numpy(np.float64).T

    def spread(values: NDArray, empty: int = 0, dtype: type = np.float32) -> NDArray:
        grid: NDArray = np.full((len(start_m), nodes, *values.shape[1:]), empty, dtype)
        grid[epoch, node] = np.nan_to_num(values, posinf=0, neginf=0)
        return grid

    return Satellites(
        spread(np.einsum("nij,nj->ni", axes[epoch], sight_m / range_m[:, None])),
        spread(residual_m.to_numpy()),
        spread(cn0_dbhz),
        spread(sigma_m),
        spread(group // 10, -1, np.int32),
        spread(group, -1, np.int32),
    )


def lay_out(measurements: pd.DataFrame, fixes: pd.DataFrame, start_m: NDArray[np.float64], nodes: int) -> Inputs:
    """The arrays for the tables that `measure` returns, about the ECEF positions `start_m`."""
    axes, time_s = local_axes(start_m), fixes["gps_time_s"].to_numpy()
    step_s = np.diff(time_s, prepend=time_s[0])
    start_step_m = np.einsum("nij,nj->ni", axes, np.diff(start_m, axis=0, prepend=start_m[:1]))
    velocity_mps = np.einsum("nij,nj->ni", axes, fixes[["vx_mps", "vy_mps", "vz_mps"]].to_numpy())
    doppler_step_m = pd.DataFrame(velocity_mps).rolling(2).mean().to_numpy() * step_s[:, None]
    has_doppler = np.isfinite(doppler_step_m[:, 0]) & (step_s <= _LONGEST_DOPPLER_STEP_S)
    has_fix = (fixes[POSITION].to_numpy() == reference_track(fixes)).all(1)  # neither missing nor wild
    satellites = _satellites(measurements, start_m, axes, nodes)

    motion = step_s.astype(np.float32), start_step_m.astype(np.float32), has_fix
    coasted_m = np.asarray(coast(*pad_epochs(motion, bucket(len(fixes), 256, 4))))[: len(fixes)]
    control_m = np.where(
        has_doppler[:, None], doppler_step_m - start_step_m, np.diff(coasted_m, axis=0, prepend=coasted_m[:1])
    )
    return Inputs(satellites, motion[0], control_m.astype(np.float32), has_doppler, has_fix)
