"""Trains one small GraphSAGE model and filter in the way that the arguments name, and saves where it ends."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

import jax
import jaxlib._jax
import numpy as np

from gnssjax.positioning.mohanty.features import Inputs, Satellites
from gnssjax.positioning.mohanty.fitting import make_optimizer
from gnssjax.positioning.mohanty.pipeline import Architecture, Windows, initial_weights, window_loss
from gnssjax.training import draw_rows, init_state, join_hosts, train, train_step
from gnssjax.training.checkpoint import to_arrays

STEPS, BATCH = 6, 8


def windows():
    """The number of satellites differs from window to window, so each device has its own share of padding."""
    rng, shape = np.random.default_rng(0), (20, 4, 6)
    normal = partial(rng.standard_normal, dtype=np.float32)
    system = np.where(np.arange(6) < rng.integers(2, 7, (20, 1, 1)), rng.integers(0, 2, shape, np.int32), -1)
    satellites = Satellites(
        normal((*shape, 3)), 5 * normal(shape), 35 + normal(shape), 5 + normal(shape), system, system
    )
    inputs = Inputs(satellites, np.ones((20, 4), "f"), normal((20, 4, 3)), *rng.random((2, 20, 4)) < 0.8)
    return Windows(inputs, normal((20, 4, 3)), np.ones((20, 4, 3), "f"))


def main(folder, way, *cluster):
    if cluster:
        # Gloo would listen at the machine's own address, and JAX has no setting for it.
        gloo = jaxlib._jax.make_gloo_tcp_collectives
        jaxlib._jax.make_gloo_tcp_collectives = partial(gloo, hostname="127.0.0.1")
        join_hosts(cluster[0], 2, int(cluster[1]))
    architecture, key, data = Architecture(width=8, layers=1, nodes=6, neighbours=2), jax.random.key(0), windows()
    params, statistics = jax.device_get(initial_weights(architecture, key))
    loss, optimizer = partial(window_loss, architecture), make_optimizer(1e-2)
    run = partial(train, loss, optimizer, params, data, key=key, steps=STEPS, batch_size=BATCH, mutable=statistics)
    run, one = partial(run, round_steps=2), jax.devices()[:1]

    def save(name, state):
        np.savez(Path(folder, name), **to_arrays((state.params, state.mutable)))

    if way == "killed":
        run(devices=one, checkpoint=Path(folder, "run"), progress=lambda _: os.kill(os.getpid(), signal.SIGKILL))
    elif way == "hosts":
        assert (jax.local_device_count(), jax.device_count()) == (2, 4)
        save(f"host{cluster[1]}", run(checkpoint=Path(folder, f"hosts{cluster[1]}")))
    else:
        assert jax.device_count() == 4
        save("start", init_state(params, optimizer, statistics))
        save("one", run(devices=one))
        save("resumed", run(devices=one, checkpoint=Path(folder, "run"), progress=lambda now: print(now.step)))
        save("four", run())
        step = jax.pmap(partial(train_step, loss=loss, optimizer=optimizer, axis_name="i"), "i", in_axes=(0, 0, None))
        state = jax.tree.map(lambda x: np.stack([x] * 4), init_state(params, optimizer, statistics))
        for number in range(STEPS):
            draw_key, step_key = jax.random.split(jax.random.fold_in(key, number))
            batch = jax.tree.map(lambda x: x.reshape(4, -1, *x.shape[1:]), draw_rows(data, draw_key, BATCH))
            state, _ = step(state, batch, step_key)
        save("pmap", jax.tree.map(lambda x: np.asarray(x)[3], state))


if __name__ == "__main__":
    main(*sys.argv[1:])
