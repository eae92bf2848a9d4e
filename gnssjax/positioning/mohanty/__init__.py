"""Networks that correct a position: Mohanty and Gao's (2024, doi 10.33012/navi.670), and its two baselines."""

from gnssjax.positioning.mohanty.fitting import Example, fit, make_examples
from gnssjax.positioning.mohanty.model import NetworkModel
from gnssjax.positioning.mohanty.pipeline import Architecture

__all__ = ["Architecture", "Example", "NetworkModel", "fit", "make_examples"]
