"""Simulated drives to train on: random cities, and receivers as noisy as real phones."""

import numpy as np

from gnssjax.gnss.measurements import measure
from gnssjax.positioning.learned.examples import LENGTH, Drive
from gnssjax.simulate.receivers import Receiver
from gnssjax.simulate.recording import simulate_drive
from gnssjax.simulate.streets import City

_SIGNALS = (("G1C",), ("G1C", "R1C"), ("G1C", "C2I"), ("G1C", "E1C", "C2I"), ("G1C", "G5Q", "E1C", "E5Q", "R1C"))


def random_drive(seed: int) -> Drive:
    """A drive about as long as a training example."""
    rng = np.random.default_rng([seed, 1])

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    city = City(
        height_m=between(5, 70),
        built=rng.uniform(0.4, 0.95),
        street_m=between(20, 70),
        block_m=between(110, 400),
        speed_mps=between(7, 25),
        stop_chance=rng.uniform(0.1, 0.6),
    )
    zenith_dbhz = rng.uniform(36, 47)
    receiver = Receiver(
        signals=_SIGNALS[rng.integers(len(_SIGNALS))],
        zenith_dbhz=zenith_dbhz,
        horizon_dbhz=zenith_dbhz - rng.uniform(3, 11),
        fading_db=rng.uniform(1.5, 5),
        code_floor_dbhz=rng.uniform(12, 24),
        carrier_floor_dbhz=rng.uniform(24, 36),
        code_noise_m=between(0.3, 2.5),
        rate_noise_mps=between(0.02, 0.12),
        carrier_noise_m=between(0.002, 0.02),
        multipath_m=between(0.6, 3),
        echo_loss_db=rng.uniform(3, 11),
        correlator_chips=between(0.1, 0.6),
        slips_per_s=between(0.003, 0.1),
    )
    origin = (rng.uniform(-55, 55), rng.uniform(-180, 180), 50.0)
    recording = simulate_drive(seed=seed, city=city, receiver=receiver, duration_s=LENGTH, origin=origin)
    return Drive(f"simulated-{seed}", *measure(recording.observations, recording.orbits), recording.truth)
