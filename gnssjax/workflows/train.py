"""What `gnssjax train` does: read the recordings, keep whole drives aside, and fit."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnssjax.exceptions import InputError
from gnssjax.io.truth import read_truth
from gnssjax.positioning.mohanty import Architecture, NetworkModel, fit, make_examples
from gnssjax.workflows.drives import Recording
from gnssjax.workflows.inputs import read_drive

_ONE_IN = 5


def choose_validation(names: Sequence[str], spans_s: Any, patterns: Sequence[str] = ()) -> NDArray[np.bool_]:
    """Which recordings to validate on, given the first and last time of each. Those that overlap are one drive.

    The drives chosen are those with a name that matches a pattern, or else the latest and every fifth before it.
    """
    start_s, end_s = np.asarray(spans_s).T
    order = np.argsort(start_s)
    drive = np.empty(len(names), int)
    drive[order] = np.cumsum(np.r_[False, start_s[order][1:] > np.maximum.accumulate(end_s[order])[:-1]])
    if not patterns:
        return ((drive.max() - drive) % _ONE_IN == 0) & (drive.max() > 0)
    matches = np.array([[name == pattern or fnmatch(name, pattern) for name in names] for pattern in patterns])
    if not (found := matches.any(1)).all():
        raise InputError(f"No recording matches {patterns[int(found.argmin())]!r}. Choose among {', '.join(names)}.")
    return np.isin(drive, drive[matches.any(0)])


def train_network(
    recordings: Sequence[Recording],
    architecture: Architecture,
    *,
    validate: Sequence[str] = (),
    reading: Callable[[str], Any] = lambda name: None,
    **options: Any,
) -> NetworkModel:
    """A network trained on the recordings. `reading` hears each one's name, and `options` go to `mohanty.fit`."""
    examples, spans_s, left_out = [], [], dict[str, int]()
    for recording in recordings:
        reading(recording.name)
        try:
            measurements, fixes = read_drive(recording.files)
            examples.append(make_examples(architecture, measurements, fixes, read_truth(recording.truth)))
        except InputError as error:
            raise InputError(f"{recording.name}: {error}") from error
        spans_s.append(fixes["gps_time_s"].iloc[[0, -1]])
        for reason, count in measurements.attrs.get("left_out", {}).items():
            left_out[reason] = left_out.get(reason, 0) + int(count)
    names = np.array([recording.name for recording in recordings])
    aside = choose_validation(names.tolist(), spans_s, validate)
    if not aside.any():
        logging.getLogger(__name__).warning("There is only one drive, so nothing validates and the last weights stand.")
    training, validation = ([e for i in np.flatnonzero(part) for e in examples[i]] for part in (~aside, aside))
    model = fit(architecture, training, validation, **options)
    record = {"trained_on": names[~aside].tolist(), "validated_on": names[aside].tolist(), "left_out": left_out}
    return replace(model, record=model.record | record)
