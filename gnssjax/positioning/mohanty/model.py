"""A trained network: its track for a recording, and its file."""

from dataclasses import asdict, dataclass, field
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gnssjax.exceptions import ConvergenceError
from gnssjax.gnss.frames import geodetic_to_ecef
from gnssjax.io.files import PathLike
from gnssjax.io.model_file import ModelFile, write_model_file
from gnssjax.positioning.epochs import bucket, local_axes, reference_track
from gnssjax.positioning.mohanty.features import Inputs, lay_out, pad_epochs, smooth_and_fix
from gnssjax.positioning.mohanty.filter import filter_corrections, noise_root
from gnssjax.positioning.mohanty.pipeline import Architecture, correct, initial_weights
from gnssjax.positioning.track import as_track, solve_track
from gnssjax.training.checkpoint import from_arrays, to_arrays

KIND = "network"
_CHUNK = 256  # Epochs that go through the network at once, so that it compiles once and needs little memory.


def prepare(
    architecture: Architecture, measurements: pd.DataFrame, fixes: pd.DataFrame, *, forward_only: bool
) -> tuple[Inputs, NDArray[np.float64]]:
    """A recording's inputs, and the ECEF positions that they start from: the tuned filter's for `gin`, else fixes."""
    smoothed, fixed = smooth_and_fix(measurements, fixes)
    start_m = reference_track(fixed)
    if architecture.name == "gin":
        track = solve_track(measurements, fixes, "kalman", forward_only=forward_only)
        start_m = geodetic_to_ecef(*track[["lat_deg", "lon_deg", "height_m"]].to_numpy().T)
    return lay_out(smoothed, fixed, start_m, architecture.nodes), start_m


@dataclass(frozen=True, eq=False, repr=False)
class NetworkModel:
    """The weights of one of the three architectures, and a record of their training."""

    architecture: Architecture
    params: dict[str, Any]
    statistics: dict[str, Any]
    record: dict[str, Any] = field(default_factory=dict)

    def offsets(self, inputs: Inputs, *, forward_only: bool = False) -> NDArray[np.float32]:
        """Metres east, north and up of each starting position."""
        count = np.size(inputs.step_s)
        padded = pad_epochs(inputs, bucket(count, _CHUNK, 4))
        offset_m = np.zeros_like(padded.control_m)
        for first in range(0, count, _CHUNK):
            rows = slice(first, first + _CHUNK)
            chunk = padded.satellites._make(x[rows] for x in padded.satellites)
            offset_m[rows] = correct(self.architecture, self.params, self.statistics, chunk)
        if self.architecture.has_filter:
            offset_m = filter_corrections(self.params["noise"], offset_m, *padded[1:], forward_only=forward_only)
        return np.asarray(offset_m)[:count]

    def track(self, inputs: Inputs, start_m: NDArray[np.float64], *, forward_only: bool = False) -> NDArray[np.float64]:
        """ECEF positions, from what `prepare` returns."""
        offset_m = self.offsets(inputs, forward_only=forward_only)
        if not np.isfinite(offset_m).all():
            raise ConvergenceError(f"The {self.architecture.name} network found no finite track. Train it again.")
        return start_m + np.einsum("nij,ni->nj", local_axes(start_m), offset_m)

    def solve(self, measurements: pd.DataFrame, fixes: pd.DataFrame, *, forward_only: bool = False) -> pd.DataFrame:
        """The track, as `solve_track` does. With `forward_only`, no row from the first fix on uses a later epoch."""
        prepared = prepare(self.architecture, measurements, fixes, forward_only=forward_only)
        return as_track(self.track(*prepared, forward_only=forward_only), fixes, measurements)

    def noise(self) -> dict[str, NDArray[np.float32]]:
        """The filter's covariances: "q" for a second without and with Doppler, and "r". Only their ratio is learned."""
        roots = {name: np.asarray(noise_root(free)) for name, free in self.params["noise"].items()}
        return {name: root @ root.mT for name, root in roots.items()}

    def save(self, path: PathLike) -> None:
        """Write the file that `gnssjax.load` and `gnssjax position --model` read."""
        network = self.architecture.network()
        architecture = asdict(self.architecture) | {"width": network.width, "layers": network.layers}
        arrays = to_arrays({"params": self.params, "statistics": self.statistics})
        write_model_file(ModelFile(KIND, {"architecture": architecture, "record": self.record}, arrays), path)

    def __repr__(self) -> str:
        network, weights = self.architecture.network(), sum(x.size for x in jax.tree.leaves(self.params))
        return f"{self.architecture.name} network: {network.layers} layers of {network.width}, {weights:,} weights"


def restore(file: ModelFile) -> NetworkModel:
    """The model that `save` wrote."""
    architecture = Architecture(**file.settings["architecture"])
    params, statistics = initial_weights.eval_shape(architecture, jax.random.key(0))
    weights = from_arrays({"params": params, "statistics": statistics}, file.arrays)
    return NetworkModel(architecture, **weights, record=file.settings["record"])
