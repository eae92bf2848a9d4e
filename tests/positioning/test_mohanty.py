import warnings
from functools import partial

import jax
import jraph
import numpy as np
import pandas as pd
import pytest

import gnssjax
from gnssjax.exceptions import InputError
from gnssjax.gnss.measurements import measure
from gnssjax.positioning.metrics import track_errors
from gnssjax.positioning.mohanty import Architecture, NetworkModel
from gnssjax.positioning.mohanty.features import Inputs, Satellites
from gnssjax.positioning.mohanty.filter import filter_corrections, initial_noise
from gnssjax.positioning.mohanty.graphs import build_graphs, sample_neighbours, to_blocks
from gnssjax.positioning.mohanty.networks import MaskedBatchNorm, SAGEConv
from gnssjax.positioning.mohanty.pipeline import Windows, correct, initial_weights, move_start, window_loss
from gnssjax.positioning.track import solve_track
from gnssjax.simulate.recording import simulate_drive

NAMES = "graphsage", "gin", "attention"


def small(name, nodes=7):
    return Architecture(name, width=8, layers=2, nodes=nodes)


def random_model(architecture):
    """Weights moved off their start, where the head is zero."""
    rng = np.random.default_rng(0)
    weights = initial_weights(small(architecture.name), jax.random.key(0))
    return NetworkModel(architecture, *jax.tree.map(lambda x: np.float32(x + rng.uniform(-0.2, 0.2, x.shape)), weights))


def random_satellites(*shape):
    rng = np.random.default_rng(1)
    system = rng.integers(-1, 3, shape)
    values = rng.normal(size=(*shape, 3)), *(rng.uniform(*span, shape) for span in [(-20, 20), (20, 50), (1, 30)])
    return Satellites(*values, system, system)


@pytest.fixture(scope="module")
def drive():
    return simulate_drive(seed=0, city="suburb", duration_s=120)


def test_sage_layer_matches_pytorch_geometric():
    with warnings.catch_warnings(action="ignore"):
        torch, geometric = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    rng, graphs = np.random.default_rng(0), []
    for size in 3, 7, 5:
        senders, receivers = np.nonzero(rng.random((size, size)) < 0.3)
        nodes = {"features": rng.standard_normal((size, 6), "f"), "mask": np.ones(size, bool)}
        graphs.append(jraph.GraphsTuple(nodes, None, receivers, senders, None, *np.array([[size], [len(senders)]])))
    batch = jraph.batch_np(graphs)
    assert len(set(batch.receivers)) < 15  # Some node has no neighbour.
    peer = geometric.SAGEConv(6, 4, aggr="mean").requires_grad_(False)
    expected = peer(torch.tensor(batch.nodes["features"]), torch.tensor(np.stack([batch.senders, batch.receivers])))
    params = {
        "root": {"kernel": peer.lin_r.weight.numpy().T},
        "neighbours": {"kernel": peer.lin_l.weight.numpy().T, "bias": peer.lin_l.bias.numpy()},
    }
    blocks = jax.jit(to_blocks, static_argnums=1)(jraph.pad_with_graphs(batch, 40, 100, 5), 8)
    found = jax.jit(SAGEConv(4).apply)({"params": params}, blocks.nodes, blocks.adjacency)
    np.testing.assert_allclose(np.asarray(found)[np.asarray(blocks.mask)], expected, atol=1e-5)


def test_edges_link_constellations_and_similar_satellites():
    features = np.float32([[[1, 0], [-1, 0], [3, 4], [1, 0]]])  # the third's cosine with the first is 0.6
    links = jax.jit(lambda threshold: build_graphs(features, np.array([[0, 0, 1, -1]]), threshold).edges)
    assert np.argwhere(links(0.5).reshape(4, 4)).tolist() == [[0, 1], [0, 2], [1, 0], [2, 0]]
    assert np.argwhere(links(0.7).reshape(4, 4)).tolist() == [[0, 1], [1, 0]]


def test_neighbours_are_sampled_evenly():
    adjacency = np.tile(np.tri(5, k=-1, dtype="f"), (2000, 1, 1))
    keys = jax.random.split(jax.random.key(0), 2000)
    kept = np.asarray(jax.jit(sample_neighbours, static_argnums=1)(adjacency, 2, keys))
    assert (kept.sum(-1) == [0, 1, 2, 2, 2]).all()
    np.testing.assert_allclose(kept.mean(0)[4], [0.5, 0.5, 0.5, 0.5, 0], atol=0.05)


def test_batch_norm_ignores_padding():
    rng = np.random.default_rng(0)
    x, mask = rng.normal(3, 2, (50, 20, 64)).astype("f"), rng.random((50, 20)) < 0.5
    x[~mask] = 1e3
    y, _ = jax.jit(MaskedBatchNorm(training=True).init_with_output)(jax.random.key(0), x, mask)
    np.testing.assert_allclose(np.asarray(y)[mask], (x[mask] - x[mask].mean(0)) / x[mask].std(0), atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_corrections_depend_on_neither_order_nor_padding(name):
    model, satellites = random_model(small(name)), random_satellites(5, 7)
    padding = random_satellites(5, 4)._replace(system=np.full((5, 4), -1), residual_m=np.full((5, 4), np.nan))
    order = np.random.default_rng(2).permutation(11)
    shuffled = jax.tree.map(lambda *x: np.concatenate(x, 1)[:, order], satellites, padding)
    expected = correct(small(name), model.params, model.statistics, satellites)
    assert np.ptp(expected, axis=0).min() > 0.01
    np.testing.assert_allclose(correct(small(name, 11), model.params, model.statistics, shuffled), expected, atol=1e-4)


def test_filter_matches_the_textbook_equations():
    rng = np.random.default_rng(0)
    z, control = rng.standard_normal((2, 30, 3), "f")
    step_s, (doppler, fix) = rng.uniform(0.5, 2, 30).astype("f"), rng.random((2, 30)) < 0.8
    control[0], fix[0] = 0, True
    assert NetworkModel(None, {"noise": initial_noise()}, {}).noise()["q"][1] == pytest.approx(1e-3 * np.eye(3))
    model = random_model(small("graphsage"))
    noise, x, p, expected = model.noise(), np.zeros(3), 1e4 * np.eye(3), []
    for k in range(30):
        x, p = x + control[k], p + noise["q"][int(doppler[k])] * step_s[k]
        gain = p @ np.linalg.inv(p + noise["r"]) * fix[k]
        x, p = x + gain @ (z[k] - x), p - gain @ p
        expected.append(x)
    found = filter_corrections(model.params["noise"], z, step_s, control, doppler, fix)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_gradients_match_finite_differences():
    rng, model = np.random.default_rng(0), random_model(small("graphsage"))
    inputs = Inputs(
        random_satellites(2, 6, 7), np.ones((2, 6)), rng.normal(size=(2, 6, 3)), *rng.random((2, 2, 6)) < 0.7
    )
    batch = Windows(inputs, rng.normal(size=(2, 6, 3)), np.ones((2, 6, 3)))
    with jax.enable_x64():
        params, statistics = jax.tree.map(np.float64, (model.params, model.statistics))
        loss = jax.jit(jax.value_and_grad(partial(window_loss, model.architecture), has_aux=True))
        rest = statistics, batch, jax.random.split(jax.random.key(0)), None
        leaves, tree = jax.tree.flatten(params)
        for i, (path, gradient) in enumerate(jax.tree.leaves_with_path(loss(params, *rest)[1])):
            change = 1e-6 * rng.normal(size=gradient.shape)
            up, down = (
                float(loss(tree.unflatten([*leaves[:i], leaves[i] + move, *leaves[i + 1 :]]), *rest)[0][0])
                for move in (change, -change)
            )
            assert abs(up - down) > 1e-10, path
            assert np.vdot(gradient, change) == pytest.approx((up - down) / 2, rel=1e-4), path


def test_moving_the_start_changes_residuals_as_geometry_does():
    sight = np.float32([[1, 0, 0], [0, 1, 0], [0, 0.6, 0.8]])
    shift_m, zeros = np.array([3.0, -9, 4]), np.zeros(3, "f")
    expected = 2e7 - np.linalg.norm(2e7 * np.float64(sight) - shift_m, axis=1)
    expected += 2e7 * (np.linalg.norm(np.float64(sight), axis=1) - 1)
    moved = move_start(Satellites(sight, zeros, zeros, zeros, zeros, zeros), np.float32(shift_m))
    np.testing.assert_allclose(moved.residual_m, expected - expected.mean(), atol=1e-3)


@pytest.mark.parametrize(("name", "doppler"), [("graphsage", True), ("graphsage", False), ("gin", True)])
def test_forward_only_ignores_later_epochs_and_row_order(drive, name, doppler):
    log, model = drive.observations, random_model(small(name))
    if not doppler:
        log = log.assign(doppler_hz=np.nan, carrier_cycles=np.nan, cn0_dbhz=np.nan)
    later = log["gps_time_s"] >= log["gps_time_s"].unique()[60]
    changed = log.assign(pseudorange_m=log["pseudorange_m"] + later * np.random.default_rng(0).normal(0, 30, len(log)))
    changed = changed[:-500].sample(frac=1, random_state=0).sort_values("gps_time_s", kind="stable", ignore_index=True)
    tracks = [model.solve(*measure(table, drive.orbits), forward_only=True) for table in (log, changed)]
    apart_m = track_errors(*tracks)["horizontal_m"]
    assert apart_m[:60].max() < 0.01 < 1 < apart_m[60:].max()


def test_an_untrained_model_already_filters_the_fixes(drive):
    model = NetworkModel(small("graphsage"), *initial_weights(small("graphsage"), jax.random.key(0)))
    measured = measure(drive.observations, drive.orbits)
    tracks = model.solve(*measured, forward_only=True), solve_track(*measured, "wls")
    filtered_m, wls_m = (track_errors(track, drive.truth)["horizontal_m"].mean() for track in tracks)
    assert filtered_m < 0.9 * wls_m


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_gives_the_same_track(drive, name, tmp_path):
    model, measured = random_model(small(name)), measure(drive.observations, drive.orbits)
    model.save(tmp_path / "model")
    tracks = (one.solve(*measured, forward_only=True) for one in (gnssjax.load(tmp_path / "model"), model))
    pd.testing.assert_frame_equal(*tracks, check_exact=True)


@pytest.mark.parametrize("options", [{"name": "gcn"}, {"width": 0}, {"threshold": np.nan}, {"neighbours": 0}])
def test_refuses_impossible_architectures(options):
    with pytest.raises(InputError):
        Architecture(**options)
