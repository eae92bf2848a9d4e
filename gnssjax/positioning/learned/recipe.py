"""From recordings to a model. Each network is trained without one fold of the drives, which then calibrates bounds."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike
from gnssjax.positioning.learned.examples import Drive, make_examples, make_source
from gnssjax.positioning.learned.fitting import fit_members
from gnssjax.positioning.learned.left_out import FULL_DRIVE, calibrate_on, left_out_errors, summarise_errors
from gnssjax.positioning.learned.model import DIRECTIONS, LearnedModel, load_pretrained
from gnssjax.positioning.learned.network import initial_weights, tempered
from gnssjax.positioning.learned.solver import Parameters
from gnssjax.positioning.settings import tuned_settings

FOLDS, STEPS, FINE_STEPS = 3, 600, 100
_SIMULATED_SHARE = 0.12
_FORWARD_EFFORT = 2 / 3  # of the smoothed networks' steps
_MOST_EXAMPLES = 2000  # of about 0.8 MB each
_FEWEST_CALIBRATING = 3000


def _allot(weights: NDArray, count: float) -> NDArray[np.int64]:
    """Each source's number, about `count` times in all and at least once."""
    return np.repeat(np.arange(len(weights)), np.ceil(count * weights / weights.sum()).astype(int))


def fit(
    drives: Sequence[Drive],
    folds: ArrayLike,
    simulated: Sequence[Drive] = (),
    *,
    key: int,
    shares: ArrayLike = 1.0,
    start: LearnedModel | None = None,
    steps: int | None = None,
    batch_size: int = 4,
    learning_rate: float | None = None,
    checkpoints: Sequence[PathLike | None] = (None, None),
    stage: Callable[[str], Any] = lambda name: None,
    **options: Any,
) -> LearnedModel:
    """Train the networks of both directions, and calibrate their bounds.

    Args:
        drives: the recordings.
        folds: for each, the network (0, 1 or 2) that must not see it, or -1 for none.
        simulated: drives that every network sees, and that calibrate nothing.
        key: the seed.
        shares: how much each recording counts.
        start: a model to fine-tune, for fewer steps at a lower rate.
        checkpoints: a file for each direction. The other `options` go to `gnssjax.training.train` too.
        stage: hears the name of each stage as it begins.
    """
    folds = np.asarray(folds, int)
    if folds.shape != (len(drives),) or not np.isin(folds, range(-1, FOLDS)).all():
        raise InputError(f"Give each recording a fold from -1 to {FOLDS - 1}.")
    if not all((folds != member).any() for member in range(FOLDS)):
        raise InputError("A network has no recording to train on. Give more drives, or spread them over the folds.")
    steps = (FINE_STEPS if start else STEPS) if steps is None else steps
    learning_rate = (3e-3 if start else 0.02) if learning_rate is None else learning_rate
    if not 0 < learning_rate < np.inf:
        raise InputError("The learning rate must be positive.")
    sources = []
    for drive in drives:
        try:
            sources.append(make_source(drive, tuned_settings("robust")))
        except InputError as error:
            raise InputError(f"{drive.name}: {error}") from error
    counts = np.array([source.known[:, 0].sum() for source in sources])
    real = np.minimum(counts / FULL_DRIVE, 1) * shares
    made_up = np.full(len(simulated), _SIMULATED_SHARE / (1 - _SIMULATED_SHARE) * real.sum() / max(len(simulated), 1))
    sources += [make_source(drive, None) for drive in simulated]
    allowed = np.pad(folds, (0, len(simulated)), constant_values=-1) != np.arange(FOLDS)[:, None]
    recalibrated = len(set(folds) - {-1}) == FOLDS and counts[folds >= 0].sum() >= _FEWEST_CALIBRATING
    if not recalibrated:
        logging.getLogger(__name__).warning(
            f"Calibrating bounds takes {FOLDS} drives and {_FEWEST_CALIBRATING:,} epochs with truth. "
            f"The model keeps the {'starting' if start else 'shipped'} model's calibration."
        )

    parts, record = {}, dict[str, Any](steps=steps, trained_on=[drive.name for drive in drives])
    for (name, forward_only), checkpoint in zip(DIRECTIONS.items(), checkpoints, strict=True):
        first_key, train_key = jax.random.split(jax.random.key(key))
        if start is None:
            members = jax.vmap(initial_weights)(jax.random.split(first_key, FOLDS))
            part = Parameters(tuned_settings("robust", forward_only=forward_only), members)
        else:
            part = start.parameters(forward_only)
        effort = max(round(steps * _FORWARD_EFFORT), 1) if forward_only else steps
        chosen = _allot(np.r_[real, made_up], min(effort * batch_size, _MOST_EXAMPLES))
        stage(f"Solving {len(chosen):,} examples for the {name} networks")
        examples = make_examples(part.settings, [sources[i] for i in chosen], forward_only=forward_only, seed=key)
        stage(f"Training the {name} networks")
        members = fit_members(
            part.settings,
            part.members,
            examples,
            allowed[:, chosen],
            forward_only=forward_only,
            key=train_key,
            steps=effort,
            batch_size=batch_size,
            learning_rate=learning_rate,
            checkpoint=checkpoint,
            **options,
        )
        del examples  # before the other direction's are made
        stage(f"Calibrating the {name} bounds")
        part = part._replace(members=members if start else tempered(members))
        aside = [(drive, fold) for drive, fold in zip(drives, folds, strict=True) if fold >= 0]
        errors = [left_out_errors(part, drive, fold, forward_only=forward_only) for drive, fold in aside]
        if recalibrated:
            calibration = calibrate_on(errors)
        else:
            calibration = (start or load_pretrained()).parameters(forward_only).calibration
        parts[name] = part._replace(calibration=calibration)
        record[name] = [
            {"recording": drive.name, "fold": int(fold)} | summarise_errors(one[0], calibration)
            for (drive, fold), one in zip(aside, errors, strict=True)
        ]
    return LearnedModel(**parts, record=record)
