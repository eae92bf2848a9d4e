"""The one optax loop that trains every network: on one device, on many, or on several hosts."""

from gnssjax.training.devices import join_hosts
from gnssjax.training.loop import Round, Trained, draw_rows, train
from gnssjax.training.step import Loss, TrainState, init_state, train_step

__all__ = ["Loss", "Round", "TrainState", "Trained", "draw_rows", "init_state", "join_hosts", "train", "train_step"]
