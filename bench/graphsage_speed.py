"""Epochs a second in training at the paper's size: ours, and the same network and filter in PyTorch Geometric.

The peer's graphs are collated beforehand, all epochs of a batch in one sparse matrix and all windows in one filter
pass, while we draw windows and build edges in every step. The faster of its two ways of aggregating counts.
"""

import argparse
import logging
import time
import warnings
from functools import partial

import jax
import numpy as np

from bench.common import data_folder, in_new_process, show, timed
from gnssjax.io.truth import read_truth
from gnssjax.positioning.mohanty import Architecture, fit, make_examples
from gnssjax.positioning.mohanty.graphs import UNIT_M, to_blocks
from gnssjax.positioning.mohanty.pipeline import initial_weights, window_loss
from gnssjax.workflows.drives import list_recordings
from gnssjax.workflows.inputs import read_drive

PAPER, WINDOWS, LENGTH = Architecture(), 16, 32
RECORDINGS = "beijing-street", "gsdc-2020-05-29-US-MTV-1-Pixel4"  # the paper's 20 satellites, and only 8


def our_rate(examples, steps):
    times = []
    options = {"batch_size": WINDOWS, "window": LENGTH, "progress": lambda _: times.append(time.perf_counter())}
    fit(PAPER, examples, key=0, steps=10 * steps, **options)
    return WINDOWS * LENGTH * steps / np.median(np.diff(times))


def peer_rate(params, blocks, batch, steps, sparse):
    """Epochs a second, and the first loss, which should be ours."""
    warnings.simplefilter("ignore")
    import torch
    from torch_geometric.nn import SAGEConv, global_mean_pool
    from torch_geometric.utils import to_torch_csr_tensor

    def tensor(x):
        return torch.tensor(np.asarray(x, np.float32))

    row = np.cumsum(blocks.mask).reshape(blocks.mask.shape) - 1
    graph, receiver, sender = np.nonzero(blocks.adjacency)
    nodes, owner = tensor(blocks.nodes[blocks.mask]), torch.tensor(np.nonzero(blocks.mask)[0])
    edges = torch.tensor(np.stack([row[graph, sender], row[graph, receiver]]))
    edges = to_torch_csr_tensor(edges.flip(0), size=(len(nodes),) * 2) if sparse else edges
    step_s, control, doppler, fix, target, weight = map(tensor, (*batch.inputs[1:], *batch[1:]))

    weights, size = params["network"], PAPER.network()
    first, head = torch.nn.Linear(6, size.width, bias=False), torch.nn.Linear(size.width, 3)
    convs = [SAGEConv(size.width, size.width, bias=False) for _ in range(size.layers)]
    norms = [torch.nn.BatchNorm1d(size.width, momentum=0.05) for _ in convs]
    pairs = [(first, weights["input"]), (head, weights["head"])]
    for i, conv in enumerate(convs):
        pairs += [(conv.lin_l, weights[f"SAGEConv_{i}"]["neighbours"]), (conv.lin_r, weights[f"SAGEConv_{i}"]["root"])]
    for layer, ours in pairs:
        layer.weight.data = tensor(ours["kernel"].T).contiguous()
    head.bias.data = tensor(weights["head"]["bias"])
    network = list(torch.nn.ModuleList([first, head, *convs, *norms]).parameters())
    noise, eye = [tensor(params["noise"][name]).requires_grad_() for name in "qr"], torch.eye(3)
    optimizer = torch.optim.Adam([{"params": network, "weight_decay": 5e-4}, {"params": noise, "lr": 0.03}], fused=True)

    def step():
        x = first(nodes)
        for conv, norm in zip(convs, norms, strict=True):
            x = norm(conv(x, edges)).relu_()
        z = UNIT_M * head(global_mean_pool(x, owner, WINDOWS * LENGTH)).reshape(WINDOWS, LENGTH, 3)
        q, r = (free.diagonal(0, -2, -1).exp()[..., None] * (free.tril(-1) + eye) for free in noise)
        q, r = (q @ q.mT)[doppler.long()] * step_s[..., None, None], r @ r.T
        state, p, states = -control[:, 0], 1e4 * eye, []
        for k in range(LENGTH):
            state, p = state + control[:, k], p + q[:, k]
            gain = torch.linalg.solve(p + r, p).mT * fix[:, k, None, None]
            state = state + (gain @ (z[:, k] - state)[..., None])[..., 0]
            p = torch.where(fix[:, k, None, None] > 0, gain @ r, p)
            states.append(state)
        loss = (weight * (torch.stack(states, 1) - target) ** 2).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network + noise, 1.0)
        optimizer.step()
        return loss.item()

    first_loss = step()
    return WINDOWS * LENGTH / np.median([timed(step)[1] for _ in range(4 * steps)]), first_loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2, help="in each timed round")
    steps = parser.parse_args().steps
    logging.disable(logging.WARNING)
    params, statistics = jax.tree.map(np.array, initial_weights(PAPER, jax.random.key(0)))
    params["network"]["head"]["kernel"] += np.random.default_rng(0).normal(0, 0.1, (PAPER.network().width, 3))
    rows, loss = [], jax.jit(partial(window_loss, PAPER, axis_name=None))
    for one in list_recordings(data_folder() / "drives/index.csv"):
        if one.name not in RECORDINGS:
            continue
        examples = make_examples(PAPER, *read_drive(one.files), read_truth(one.truth))
        epochs = jax.tree.map(lambda x: x[: WINDOWS * LENGTH], examples[0].epochs)
        batch = jax.tree.map(lambda x: x.reshape(WINDOWS, LENGTH, *x.shape[1:]), epochs)
        blocks = jax.device_get(jax.jit(lambda s: to_blocks(PAPER.graphs(s), PAPER.nodes))(epochs.inputs.satellites))
        our_loss = float(loss(params, statistics, batch, jax.random.split(jax.random.key(0), WINDOWS))[0])
        peers = [in_new_process(peer_rate, params, blocks, batch, steps, sparse)[0] for sparse in (True, False)]
        np.testing.assert_allclose([first_loss for _, first_loss in peers], our_loss, rtol=1e-3)
        ours, (sparse, scatter) = our_rate(examples, steps), (rate for rate, _ in peers)
        rates = {"gnssjax": ours, "PyG sparse": sparse, "PyG scatter": scatter, "ratio": ours / max(sparse, scatter)}
        rows.append({"recording": one.name, "satellites": blocks.mask.sum(1).mean()} | rates)
    show("Epochs a second in training (the losses agree)", rows)


if __name__ == "__main__":
    main()
