"""The built-in noise model: the scale of each measurement's error, before any residual is seen."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from gnssjax.positioning.epochs import CARRIER, CODE, Epochs

_USUAL_CN0_DBHZ, _USUAL_SIGMA_M = 38.0, 4.0


class Noise(NamedTuple):
    """Log-linear models of the scale. Fields of three values are for code, rate and carrier; all are positive."""

    scale: Float[Array, "3"]  # m, m/s and m, at 38 dB-Hz and the zenith
    per_10_db: Float[Array, "3"]  # factor for each 10 dB-Hz less
    per_low_sine: Float[Array, "3"]  # factor for each fall of the elevation's sine by e
    wide_band: Float[Array, "3"]  # factor for L5, E5 and B2
    glonass: Float[Array, "3"]
    unlocked: Float[Array, "3"]  # factor where there is no continuous carrier
    reported_scale_m: Float[Array, ""]  # for a pseudorange whose receiver reports a sigma of 4 m
    reported_power: Float[Array, ""]
    reported_per_low_sine: Float[Array, ""]


def log_scales(noise: Noise, epochs: Epochs) -> Float[Array, "kind epoch lane"]:
    """The log of each measurement's scale.

    A pseudorange goes by its C/N0, by its reported sigma, or, given both, by the geometric mean of the two scales.
    """
    has_cn0, has_sigma = epochs.cn0_dbhz > 0, epochs.reported_sigma_m > 0
    low = -jnp.log(jnp.maximum(-epochs.design[..., 2], 0.05))
    terms = (
        (noise.scale, 1.0),
        (noise.per_10_db, jnp.where(has_cn0, _USUAL_CN0_DBHZ - jnp.clip(epochs.cn0_dbhz, 10, 55), 0) / 10),
        (noise.per_low_sine, low),
        (noise.wide_band, epochs.wide_band),
        (noise.glonass, epochs.glonass),
        (noise.unlocked, ~epochs.valid[CARRIER]),
    )
    log_scale = sum(jnp.log(factor)[:, None, None] * power for factor, power in terms) + jnp.zeros_like(low)
    reported = (
        jnp.log(noise.reported_scale_m)
        + noise.reported_power * jnp.log(jnp.clip(epochs.reported_sigma_m, 0.5, 300) / _USUAL_SIGMA_M)
        + jnp.log(noise.reported_per_low_sine) * low
    )
    return log_scale.at[CODE].add(has_sigma * jnp.where(has_cn0, 0.5, 1) * (reported - log_scale[CODE]))
