"""The auto-encoder against the paper's recipe in PyTorch: time to the same validation error, and samples a second.

Each run has a fresh process, and JAX compiles anew. Both sides use float32 and the same training and validation arcs.
"""

import argparse
import time
from dataclasses import replace

import numpy as np

from bench.autoencoder import station_samples
from bench.common import in_new_process, show, timed
from gnssjax import autoencoder
from gnssjax.autoencoder.contexts import draw_equally
from gnssjax.autoencoder.fitting import prepare, reconstruction_loss
from gnssjax.autoencoder.network import network_of
from gnssjax.keys import numpy_generator
from gnssjax.training import train

PAPER = autoencoder.RECIPES["paper"]
MIX_4 = ("ESBC", "CEBR", "TLSE", "BSHM")
_WARM_STEPS = 5


def torch_network(recipe, features):
    """Section 2.2.2 in PyTorch, with the layer names of `Network`."""
    from torch import nn

    class Coder(nn.Module):
        def __init__(self, inputs, outputs, residual):
            super().__init__()
            self.up, self.norm = nn.Linear(inputs, recipe.width), nn.LayerNorm(recipe.width)
            layers = [part for _ in range(recipe.depth) for part in (nn.Linear(recipe.width, recipe.width), nn.ReLU())]
            self.layers, self.down, self.residual = (
                nn.Sequential(*layers[:-1]),
                nn.Linear(recipe.width, outputs),
                residual,
            )

        def forward(self, x):
            up = self.up(x)
            return self.down(self.norm(self.layers(up) + up if self.residual else self.layers(up)))

    return nn.Sequential(Coder(features, recipe.latent, True), Coder(recipe.latent, features, False))


def arrays(table):
    _, contexts, normalisation = prepare(table, None, 0)
    training = draw_equally([context.training for context in contexts.values()], PAPER.samples, numpy_generator(0))
    validation = np.concatenate([context.validation for context in contexts.values()])
    return normalisation.apply(training).astype("f4"), normalisation.apply(validation).astype("f4"), validation


def scores(residuals):
    return {"MAE": float(np.abs(residuals).mean()), "MSE": float(np.mean(residuals**2))}


def run_torch(table, seconds, batch):
    """Its lowest validation errors, checked twenty times with the clock stopped."""
    import torch

    torch.manual_seed(0)
    training, validation = map(torch.from_numpy, arrays(table)[:2])
    network = torch_network(PAPER, training.shape[1])
    adam = torch.optim.Adam(network.parameters(), PAPER.learning_rate, weight_decay=PAPER.weight_decay, fused=True)

    def step():
        rows = training[torch.randint(len(training), (batch,))]
        adam.zero_grad()
        torch.nn.functional.mse_loss(network(rows), rows).backward()
        adam.step()

    for _ in range(_WARM_STEPS):
        step()
    spent, steps, checks = 0.0, 0, []
    for end in np.linspace(0, seconds, 21)[1:]:
        while spent < end:
            spent, steps = spent + timed(step)[1], steps + 1
        with torch.no_grad():
            checks.append(scores((network(validation) - validation).numpy()))
    best = {name: min(check[name] for check in checks) for name in checks[0]}
    return {"seconds": spent, **best, "samples/s": steps * batch / spent}


def run_default(table, steps):
    """The whole of `fit`, compilation included."""
    model, seconds = timed(autoencoder.fit, table, key=0, recipe=autoencoder.Recipe(steps=steps))
    return {"seconds": seconds, **scores(model.residuals(arrays(table)[2]))}


def run_paper(table, steps, batch):
    """Samples a second after the first round, which compiles."""
    import jax

    recipe, ends = replace(PAPER, batch=batch), []
    network = network_of(recipe, len(autoencoder.FEATURES))
    train(
        reconstruction_loss(network, recipe.knee),
        recipe.optimiser(),
        network.initial_params(numpy_generator(0)),
        arrays(table)[0],
        key=jax.random.key(0),
        steps=3 * steps,
        batch_size=batch,
        round_steps=steps,
        progress=lambda _: ends.append(time.perf_counter()),
    )
    return {"samples/s": 2 * steps * batch / (ends[-1] - ends[0])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="PyTorch's training time")
    parser.add_argument("--steps", type=int, default=autoencoder.Recipe.steps, help="of the default recipe")
    parser.add_argument("--batch", type=int, default=PAPER.batch, help="of the paper's recipe, on both sides")
    options = parser.parse_args()
    table = autoencoder.join_stations(station_samples(MIX_4))
    peer = in_new_process(run_torch, table, options.seconds, options.batch)[0]
    ours = in_new_process(run_default, table, options.steps)[0]
    steps = max(round(peer["samples/s"] * options.seconds / 30 / options.batch), 2)
    same = in_new_process(run_paper, table, steps, options.batch)[0]
    runs = {"PyTorch, paper": peer, "gnssjax, default": ours, "gnssjax, paper": same}
    show(f"Trained on {'+'.join(MIX_4)}", [{"run": name, **result} for name, result in runs.items()])
    reached = ours["MAE"] <= peer["MAE"] and ours["MSE"] <= peer["MSE"]
    sooner, faster = peer["seconds"] / ours["seconds"], same["samples/s"] / peer["samples/s"]
    print(f"The default {'reaches' if reached else 'MISSES'} both errors in 1/{sooner:.1f} of the time.")
    print(f"At the paper's size gnssjax trains {faster:.2f} times as many samples a second.")


if __name__ == "__main__":
    main()
