"""What `gnssjax train` does: read the recordings, keep whole drives aside, and fit."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.io.truth import read_truth
from gnssjax.positioning.learned import recipe
from gnssjax.positioning.learned.examples import Drive
from gnssjax.positioning.learned.model import LearnedModel
from gnssjax.positioning.mohanty import Architecture, NetworkModel, fit, make_examples
from gnssjax.workflows.drives import Recording
from gnssjax.workflows.inputs import read_drive
from gnssjax.workflows.simulated_drives import random_drive

_ONE_IN = 5
_MOST_SIMULATED = 200


def number_drives(spans_s: Any) -> NDArray[np.int64]:
    """Each recording's drive, counted in order of time, given its first and last time. Those that overlap share one."""
    start_s, end_s = np.asarray(spans_s).T
    order = np.argsort(start_s)
    drive = np.empty(len(order), np.int64)
    drive[order] = np.cumsum(np.r_[False, start_s[order][1:] > np.maximum.accumulate(end_s[order])[:-1]])
    return drive


def choose_validation(names: Sequence[str], spans_s: Any, patterns: Sequence[str] = ()) -> NDArray[np.bool_]:
    """Which recordings to validate on, given the first and last time of each. Those that overlap are one drive.

    The drives chosen are those with a name that matches a pattern, or else the latest and every fifth before it.
    """
    drive = number_drives(spans_s)
    if not patterns:
        return ((drive.max() - drive) % _ONE_IN == 0) & (drive.max() > 0)
    matches = np.array([[name == pattern or fnmatch(name, pattern) for name in names] for pattern in patterns])
    if not (found := matches.any(1)).all():
        raise InputError(f"No recording matches {patterns[int(found.argmin())]!r}. Choose among {', '.join(names)}.")
    return np.isin(drive, drive[matches.any(0)])


def read_recording(recording: Recording) -> Drive:
    """A recording's tables."""
    try:
        return Drive(recording.name, *read_drive(recording.files), read_truth(recording.truth))
    except InputError as error:
        raise InputError(f"{recording.name}: {error}") from error


def _span_s(drive: Drive) -> NDArray[np.float64]:
    return drive.fixes["gps_time_s"].to_numpy()[[0, -1]]


def train_learned(
    recordings: Sequence[Recording],
    *,
    start: LearnedModel | None = None,
    simulated: int | None = None,
    folds: Sequence[int] | None = None,
    key: int = 0,
    stage: Callable[[str], Any] = lambda name: None,
    **options: Any,
) -> LearnedModel:
    """A model of the `learned` method: new, or fine-tuned from `start`. `options` go to `learned.recipe.fit`.

    Drives are dealt in order of time into three `folds`, unless those are given. `simulated` counts the drives to make
    up; by default there is one for each 10 steps, and none in fine-tuning.
    """
    drives, left_out = [], Counter[str]()
    for recording in recordings:
        stage(f"Reading {recording.name}")
        drives.append(read_recording(recording))
        left_out.update({reason: int(n) for reason, n in drives[-1].measurements.attrs.get("left_out", {}).items()})
    number = number_drives([_span_s(drive) for drive in drives])
    if simulated is None:
        simulated = 0 if start else min((options.get("steps") or recipe.STEPS) // 10, _MOST_SIMULATED)
    stage("Simulating")
    model = recipe.fit(
        drives,
        folds if folds is not None else number % recipe.FOLDS if number.any() else number - 1,
        [random_drive(key * _MOST_SIMULATED + i) for i in range(simulated)],
        key=key,
        shares=np.bincount(number)[number] ** -0.5,  # Receivers in one car have much the same to teach.
        start=start,
        stage=stage,
        **options,
    )
    return replace(model, record=model.record | {"simulated": simulated, "left_out": dict(left_out)})


def train_network(
    recordings: Sequence[Recording],
    architecture: Architecture,
    *,
    validate: Sequence[str] = (),
    reading: Callable[[str], Any] = lambda name: None,
    **options: Any,
) -> NetworkModel:
    """A network trained on the recordings. `reading` hears each one's name, and `options` go to `mohanty.fit`."""
    examples, spans_s, left_out = [], [], Counter[str]()
    for recording in recordings:
        reading(recording.name)
        drive = read_recording(recording)
        try:
            examples.append(make_examples(architecture, *drive[1:]))
        except InputError as error:
            raise InputError(f"{recording.name}: {error}") from error
        spans_s.append(_span_s(drive))
        left_out.update({reason: int(n) for reason, n in drive.measurements.attrs.get("left_out", {}).items()})
    names = np.array([recording.name for recording in recordings])
    aside = choose_validation(names.tolist(), spans_s, validate)
    if not aside.any():
        logging.getLogger(__name__).warning("There is only one drive, so nothing validates and the last weights stand.")
    training, validation = ([e for i in np.flatnonzero(part) for e in examples[i]] for part in (~aside, aside))
    model = fit(architecture, training, validation, **options)
    record = {"trained_on": names[~aside].tolist(), "validated_on": names[aside].tolist(), "left_out": dict(left_out)}
    return replace(model, record=model.record | record)
