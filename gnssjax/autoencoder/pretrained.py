"""The small model that ships in the package. `pretrained.md` is its model card."""

from pathlib import Path

from gnssjax.autoencoder.model import AutoEncoder
from gnssjax.autoencoder.storage import restore
from gnssjax.io.model_file import read_model_file

PATH = Path(__file__).with_suffix(".safetensors")


def load_pretrained() -> AutoEncoder:
    """A model of open-sky reference stations, with its novelty score calibrated for new stations."""
    return restore(read_model_file(PATH))
