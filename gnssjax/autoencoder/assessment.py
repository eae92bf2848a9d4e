"""What a site's errors come to: their size, the directions that they come from, and their novelty."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gnssjax.autoencoder.contexts import FEWEST_ROWS
from gnssjax.autoencoder.model import AutoEncoder
from gnssjax.autoencoder.novelty import Novelty
from gnssjax.autoencoder.samples import SIGHT, detrend_cn0, signal_names
from gnssjax.exceptions import InputError
from gnssjax.gnss.rows import epochs_of, interval_s
from gnssjax.io.columns import arc_numbers

DEGRADED_RMS_M = 1.0
HIGH_DEG = 30
NOTABLE_RATIO, SERIOUS_RATIO = 1.3, 2.5
WEAK_DB = -5.0
HIDDEN_DEG = 25  # well above the usual elevation masks
_FAST_S, _NOISE_CORRELATION = 1.5, 0.2  # multipath lasts from one such epoch to the next, and noise does not
_AWAY_S = 1800  # a satellite that is missing for longer has set
_SECTOR_DEG, _RING_DEG, _PATCH_DEG = 30, 10, 15
_FEWEST_CELL_ROWS, _FEWEST_SECTORS, _FEWEST_SATELLITES = 10, 3, 3


class Trouble(NamedTuple):
    """A stretch of azimuth, clockwise from `first_deg` to `last_deg`, with more multipath than the rest of the sky."""

    first_deg: int
    last_deg: int
    azimuth_deg: float  # the middle of the excess
    ratio: float  # to the usual multipath, at the worst elevation
    obstructed: bool  # signals are weak, as behind an obstacle; otherwise they arrive whole, with a reflection

    @property
    def serious(self) -> bool:
        """Good sites, too, have directions that are somewhat worse than others."""
        return self.obstructed or self.ratio > SERIOUS_RATIO


class Assessment(NamedTuple):
    """A site's results.

    Attributes:
        multipath: for each signal, `rows`, `rms_m`, `p95_m`, `cn0_dbhz`, and RMS below and above 30° of elevation.
        judged_on: the signal that decides `degraded`: the worse of GPS L1 C/A (or else the first observable) and
            the second observable.
        sky: with orbits, each error's direction, its `excess` over what is usual at that elevation, and `fade_db`.
        troubles: the serious first, then by their width and ratio.
        hidden_deg: where satellites rise and set above `HIDDEN_DEG`, that elevation by the azimuth of each sector.
        noisy: the errors are over the limit, but are the receiver's own noise, and say nothing of the site.
    """

    name: str
    errors: pd.DataFrame
    samples: pd.DataFrame
    novelty: Novelty
    multipath: pd.DataFrame
    judged_on: str
    sky: pd.DataFrame | None
    troubles: list[Trouble]
    hidden_deg: dict[int, float]
    noisy: bool

    @property
    def rms_m(self) -> float:
        return float(self.multipath["rms_m"][self.judged_on])

    @property
    def serious_troubles(self) -> list[Trouble]:
        return [trouble for trouble in self.troubles if trouble.serious]

    @property
    def degraded(self) -> bool:
        return self.rms_m > DEGRADED_RMS_M and not self.noisy


def assess(name: str, errors: pd.DataFrame, samples: pd.DataFrame, model: AutoEncoder) -> Assessment:
    """Judge one static receiver from its `error_table` and `sample_table`."""
    if len(samples) < FEWEST_ROWS:
        raise InputError(f"{name} has {len(samples)} samples, and a survey needs {FEWEST_ROWS}. Give a longer log.")
    rows = errors.reindex(columns=["satellite", "error_m", "cn0_dbhz", "elevation_deg", "azimuth_deg"])
    rows["signal"] = pd.Categorical(signal_names(errors))
    multipath, (first, second) = _multipath(rows), samples.attrs["observables"]
    civil = multipath["rows"].get("G1C", 0) >= multipath["rows"][first] / 2
    judged_on = multipath["rms_m"][["G1C" if civil else first, second]].idxmax()
    placed = rows[rows["elevation_deg"].ge(0) & rows["azimuth_deg"].notna()]
    sky = _sky(placed) if len(placed) else None
    troubles = [] if sky is None else _troubles(sky)
    hidden_deg = {} if sky is None else _hidden_deg(errors)
    noisy = bool(multipath["rms_m"][judged_on] > DEGRADED_RMS_M) and _is_noise(errors[rows["signal"] == judged_on])
    novelty = model.novelty(samples)
    return Assessment(name, errors, samples, novelty, multipath, judged_on, sky, troubles, hidden_deg, noisy)


def _is_noise(errors: pd.DataFrame) -> bool:
    """Whether one signal's errors change wholly between epochs. A slow log cannot tell."""
    error_m = errors["error_m"]
    before_m = error_m.groupby(arc_numbers(errors)).shift()
    return bool(interval_s(errors) <= _FAST_S and (error_m * before_m).mean() < _NOISE_CORRELATION * error_m.var())


def _multipath(rows: pd.DataFrame) -> pd.DataFrame:
    power, signal = rows["error_m"] ** 2, rows["signal"]
    columns = {
        "rows": power.groupby(signal).size(),
        "rms_m": power.groupby(signal).mean() ** 0.5,
        "p95_m": power.groupby(signal).quantile(0.95) ** 0.5,
        "low_rms_m": power.where(rows["elevation_deg"] < HIGH_DEG).groupby(signal).mean() ** 0.5,
        "high_rms_m": power.where(rows["elevation_deg"] >= HIGH_DEG).groupby(signal).mean() ** 0.5,
        "cn0_dbhz": rows["cn0_dbhz"].groupby(signal).median(),
    }
    return pd.DataFrame(columns)


def _sector(rows: pd.DataFrame) -> pd.Series:
    return (rows["azimuth_deg"] % 360 // _SECTOR_DEG).astype(int).rename("sector")


def _sky(rows: pd.DataFrame) -> pd.DataFrame:
    """What is usual for a signal and elevation is set by the quieter directions, as a wall can spoil half the sky."""
    rows = rows.assign(ring=rows["elevation_deg"] // _RING_DEG, sector=_sector(rows), power=rows["error_m"] ** 2)
    rows["fade_db"] = np.nan
    for own in rows.groupby("signal").indices.values():
        cn0_dbhz, elevation_deg = (rows[name].to_numpy()[own] for name in ("cn0_dbhz", "elevation_deg"))
        rows.iloc[own, -1] = detrend_cn0(cn0_dbhz, elevation_deg)
    cells = rows.groupby(["signal", "ring", "sector"]).agg(
        n=("power", "size"), power=("power", "mean"), fade_db=("fade_db", "mean")
    )
    rings = cells[cells["n"] >= _FEWEST_CELL_ROWS].groupby(["signal", "ring"])
    usual = pd.DataFrame({"power": rings["power"].quantile(0.25), "fade_db": rings["fade_db"].quantile(0.75)})
    usual = rows[["signal", "ring"]].join(usual[rings.size() >= _FEWEST_SECTORS], on=["signal", "ring"])
    sky = rows[["satellite", "azimuth_deg", "elevation_deg", "error_m"]]
    excess = rows["error_m"] / np.sqrt(usual["power"].where(usual["power"] > 0))
    return sky.assign(excess=excess, fade_db=rows["fade_db"] - usual["fade_db"])


def _hidden_deg(errors: pd.DataFrame) -> dict[int, float]:
    """Sky that is blocked altogether has no errors to show. Its edge is where passes begin and end."""
    sights = errors[[*SIGHT, "azimuth_deg", "elevation_deg"]].drop_duplicates(SIGHT).sort_values(SIGHT)
    # Time stands still while nothing is logged, and a pass that ends with the log, or at a gap in it, does not count.
    logged_s = pd.Series(epochs_of(sights)[0] * interval_s(sights), sights.index)
    own = logged_s.groupby(sights["satellite"], observed=True)
    away_s = np.maximum(logged_s - own.shift(1).fillna(0), own.shift(-1).fillna(logged_s.max()) - logged_s)
    steps_s = np.diff(times_s := sights["gps_time_s"].unique(), prepend=-np.inf, append=np.inf)
    at_gap = sights["gps_time_s"].isin(times_s[np.maximum(steps_s[:-1], steps_s[1:]) > _AWAY_S])
    ends = sights[(away_s > _AWAY_S) & ~at_gap].dropna()
    sectors = ends.groupby([_sector(ends), "satellite"], observed=True)["elevation_deg"].min().groupby("sector")
    edge_deg = sectors.median()[sectors.size() >= _FEWEST_SATELLITES]
    return {(2 * n + 1) * _SECTOR_DEG // 2: float(edge_deg[n]) for n in edge_deg.index[edge_deg > HIDDEN_DEG].tolist()}


def _troubles(sky: pd.DataFrame) -> list[Trouble]:
    """Runs of sectors, each judged by its worst patch of elevation."""
    sky, count = sky.dropna(subset="excess"), 360 // _SECTOR_DEG
    sky = sky.assign(sector=_sector(sky), patch=sky["elevation_deg"] // _PATCH_DEG, power=sky["excess"] ** 2)
    # The median over satellites, so that one noisy satellite does not make a direction.
    passes = sky.groupby(["sector", "patch", "satellite"])
    patches = passes[["power", "fade_db"]].mean()[passes.size() >= _FEWEST_CELL_ROWS].groupby(["sector", "patch"])
    patches = patches.median()[patches.size() >= _FEWEST_SATELLITES]
    worst = patches.sort_values("power").groupby("sector").last().reindex(range(count))
    ratio = np.sqrt(worst["power"].to_numpy())
    kind = np.where(ratio > NOTABLE_RATIO, np.where(worst["fade_db"] < WEAK_DB, 2, 1), 0)
    ranked = []
    for first in np.flatnonzero((kind > 0) & (kind != np.roll(kind, 1))):
        run = (first + np.arange(np.argmax(np.roll(kind, -first) != kind[first]))) % count
        first_deg, last_deg = int(first) * _SECTOR_DEG, (int(run[-1]) + 1) * _SECTOR_DEG
        middle_deg = first_deg + _SECTOR_DEG * np.average(np.arange(len(run)) + 0.5, weights=ratio[run] - 1)
        trouble = Trouble(first_deg, last_deg, float(middle_deg % 360), float(ratio[run].max()), bool(kind[first] == 2))
        if trouble.serious or len(run) <= count // 2:  # most of the sky is no direction
            ranked.append((trouble.serious, np.sum(ratio[run] - 1), trouble))
    return [trouble for *_, trouble in sorted(ranked, reverse=True)]
