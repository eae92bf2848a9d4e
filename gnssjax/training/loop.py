"""Rounds of steps on the devices; between them, validation, a checkpoint and a report on the host."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.experimental.multihost_utils import broadcast_one_to_all
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, PRNGKeyArray

from gnssjax.exceptions import ConvergenceError, InputError
from gnssjax.io.files import PathLike
from gnssjax.training.checkpoint import fingerprint, read_checkpoint, write_checkpoint
from gnssjax.training.devices import AXIS, batch_mesh, replicate, to_host
from gnssjax.training.step import Loss, TrainState, init_state, train_step


class Round(NamedTuple):
    """Where a run stands. With members, the last three have a value for each."""

    step: int
    steps: int
    loss: np.ndarray  # mean over the round's finite steps
    validation: np.ndarray  # NaN if there is none
    skipped: np.ndarray


class Trained(NamedTuple):
    """A run's result, in NumPy arrays. With members, that axis comes first, or second in the two histories."""

    params: Any  # the best by validation, or else the last
    mutable: Any
    best_step: np.ndarray
    best_validation: np.ndarray
    state: TrainState  # after the last step
    steps: np.ndarray  # 0, then the end of each round
    losses: np.ndarray  # at each of those
    validations: np.ndarray


def draw_rows(data: Any, key: PRNGKeyArray, batch_size: int) -> Any:
    """A batch of rows, drawn with replacement along the first axis of every array."""
    rows = jax.random.randint(key, (batch_size,), 0, len(jax.tree.leaves(data)[0]))
    return jax.tree.map(lambda x: x[rows], data)


def _compile_round(step: Callable, draw: Callable, batch_size: int, mesh: Mesh, members: bool) -> Callable:
    """`(state, data, key data, count) -> (state, mean loss)`. Every device draws the batch and takes its share."""
    axis_name, share = AXIS if mesh.size > 1 else None, batch_size // mesh.size

    def run(state: TrainState, data: Any, key_data: Array, count: Array) -> tuple[TrainState, Array]:
        def advance(_: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
            now, total = carry
            draw_key, step_key = jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(key_data), now.step))
            batch = draw(data, draw_key, batch_size)
            if axis_name:
                first = share * jax.lax.axis_index(AXIS)
                batch = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, first, share), batch)
            after, value = step(now, batch, step_key, axis_name=axis_name)
            return after, total + jnp.where(after.skipped > now.skipped, 0, value)

        # Unlike `scan`, this needs no second compilation for a shorter last round.
        end, total = jax.lax.fori_loop(0, count, advance, (state, jnp.zeros(())))
        return end, total / (count - (end.skipped - state.skipped))

    each = jax.vmap(run, (0, 0, 0, None)) if members else run
    whole = PartitionSpec()
    return jax.jit(jax.shard_map(each, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False), donate_argnums=0)


def _record(run: Trained, index: int, state: TrainState, loss: Any, validate: Callable | None) -> Trained:
    """The run with one more round in its histories, and with that round's weights if they are the best."""
    run.losses[index] = loss
    if validate is not None:
        run.validations[index] = validate(state.params, state.mutable)
    score = run.validations[index]
    better = np.asarray((score < run.best_validation) | ~np.isfinite(run.best_validation))
    best = jax.tree.map(
        lambda new, old: np.where(better.reshape(better.shape + (1,) * (new.ndim - better.ndim)), new, old),
        (state.params, state.mutable, state.step, score),
        run[:4],
    )
    return Trained._make((*best, state, *run[5:]))


def train(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    params: Any,
    data: Any,
    *,
    key: PRNGKeyArray,
    steps: int,
    batch_size: int,
    mutable: Any = None,
    draw: Callable[[Any, PRNGKeyArray, int], Any] = draw_rows,
    validate: Callable[[Any, Any], Any] | None = None,
    round_steps: int = 100,
    members: bool = False,
    checkpoint: PathLike | None = None,
    description: str = "",
    devices: Sequence[Any] | None = None,
    progress: Callable[[Round], Any] | None = None,
) -> Trained:
    """Take `steps` steps on batches from `draw(data, key, batch_size)`, shared among all visible devices.

    Before the first round of `round_steps` and after each, `validate(params, mutable)` gives a score, the lowest of
    which decides the weights returned. A run resumes from its `checkpoint` if the file exists; put in `description`
    any setting that is not in the arguments' arrays, such as the learning rate, so that another run refuses it.
    With `members`, the first axis of `params`, `mutable`, `data` and the score runs over independent models.
    On several hosts, every host makes the same call with the same data, and host 0 keeps the checkpoint.
    """
    if min(steps, batch_size, round_steps) < 1:
        raise InputError(f"Steps ({steps}), batch size ({batch_size}) and round ({round_steps}) must be at least 1.")
    mesh = batch_mesh(batch_size, devices)
    shape = (len(jax.tree.leaves(params)[0]),) if members else ()
    key_data = jax.random.key_data(jax.random.split(key, shape) if members else key)
    begin = lambda params, mutable: init_state(params, optimizer, mutable)  # noqa: E731
    state = to_host(jax.jit(jax.vmap(begin) if members else begin)(params, mutable))
    ends = np.r_[0:steps:round_steps, steps].astype(np.int32)
    blank = np.full((len(ends), *shape), np.nan, np.float32)
    run = Trained(state.params, state.mutable, state.step, np.array(blank[0]), state, ends, blank, blank.copy())

    keeps_checkpoint = jax.process_index() == 0
    if checkpoint is not None:
        identity = fingerprint((key_data, data, ends, state), f"{batch_size} {description}")
        if keeps_checkpoint:
            run = read_checkpoint(run, identity, checkpoint)
        run = to_host(broadcast_one_to_all(run) if mesh.is_multi_process else run)
    done = int(np.searchsorted(ends, run.state.step.max()))
    if done == 0:
        run = _record(run, 0, run.state, np.nan, validate)

    advance = _compile_round(partial(train_step, loss=loss, optimizer=optimizer), draw, batch_size, mesh, members)
    state, data, key_data = replicate((to_host(run.state), data, key_data), mesh)
    for index in range(done + 1, len(ends)):
        state, value = advance(state, data, key_data, ends[index] - ends[index - 1])
        run = _record(run, index, to_host(state), to_host(value), validate)
        if checkpoint is not None and keeps_checkpoint:
            write_checkpoint(run, identity, checkpoint)
        if progress is not None:
            scores = run.losses[index], run.validations[index]
            progress(Round(int(ends[index]), steps, *scores, np.asarray(run.state.skipped)))
    if (skipped := int(run.state.skipped.max())) == steps:
        raise ConvergenceError("No batch gave a finite loss and gradient. Check the data for missing or huge values.")
    if skipped:
        logging.getLogger(__name__).warning(f"{skipped:,} of {steps:,} batches were not finite, and were passed over.")
    return run
