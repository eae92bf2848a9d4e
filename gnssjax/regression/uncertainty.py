"""The model's own uncertainty, put to use (Dorahy et al., section 6)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray

from gnssjax.exceptions import InputError
from gnssjax.io.columns import numbers
from gnssjax.keys import numpy_generator
from gnssjax.regression.lattice import Floats, cubics, outer
from gnssjax.regression.model import ErrorModel

Parameters = dict[str, Array]
_DRAWS_AT_ONCE = 64


class Propagated(NamedTuple):
    """A function's output under the posterior. The covariance is of the flattened output."""

    value: Floats  # at ψ* if linear, and the mean of the draws if sampled
    covariance: Floats
    draws: Floats | None = None

    @property
    def sd(self) -> Floats:
        return np.sqrt(np.diag(self.covariance)).reshape(self.value.shape)


def parameter_function(model: ErrorModel, table: pd.DataFrame) -> Callable[[dict[str, Array]], Parameters]:
    """A pure JAX function from ψ - ψ*, as {signal: (parameter, knot)}, to each parameter at the table's rows.

    Unsupported rows, and those of a signal that is left out, do not depend on ψ. Taking the offset rather than ψ
    itself keeps small changes from being lost in float32.
    """
    centre, local = model.predictors(table)[0][0], {}
    for signal, rows in model.split(table).items():
        surface = model.surfaces[signal]
        supported, cell, fractions = surface.locate([numbers(table, name)[rows] for name in model.covariates])
        basis = outer([cubics(fraction) for fraction in fractions]) * supported
        local[signal] = (np.arange(len(table))[rows], surface.lattice.touched()[cell].T, basis)

    def parameters(offsets: dict[str, Array]) -> Parameters:
        predictors = jnp.asarray(centre)
        for signal in local.keys() & offsets.keys():
            rows, knots, basis = local[signal]
            change = jnp.einsum("klr,lr->kr", offsets[signal][:, knots], basis, precision="highest")
            predictors = predictors.at[:, rows].add(change)
        return dict(zip(model.family.names, model.family.natural(predictors), strict=True))

    return parameters


def propagate(model: ErrorModel, table: pd.DataFrame, function: Callable[[Parameters], Array]) -> Propagated:
    """JΣψJᵀ for `function`, which takes the parameters at the table's rows and is differentiable by JAX."""
    parameters = parameter_function(model, table)
    origin = {signal: jnp.zeros(model.surfaces[signal].mean.shape) for signal in model.split(table)}

    def output(offsets: dict[str, Array]) -> tuple[Array, Array]:
        value = function(parameters(offsets))
        return jnp.ravel(value), value

    jacobians, value = jax.jit(jax.jacrev(output, has_aux=True))(origin)
    covariance = np.zeros((value.size, value.size))
    for signal, jacobian in jacobians.items():  # signals are fitted apart, so their weights are independent
        flat = np.asarray(jacobian, np.float64).reshape(value.size, -1)
        covariance += flat @ model.surfaces[signal].covariance @ flat.T
    return Propagated(np.asarray(value, np.float64), covariance)


def propagate_by_sampling(
    model: ErrorModel,
    table: pd.DataFrame,
    function: Callable[[Parameters], Array],
    *,
    key: PRNGKeyArray | int,
    draws: int = 2000,
) -> Propagated:
    """`function` at draws of ψ. It must work under `jax.vmap`, and need be neither linear nor differentiable."""
    if draws < 2:
        raise InputError("A covariance needs at least two draws.")
    parameters, rng = parameter_function(model, table), numpy_generator(key)
    offsets = {signal: model.surfaces[signal].offsets(draws, rng) for signal in model.split(table)}
    values = jax.lax.map(
        lambda draw: function(parameters(draw[0])), (offsets, np.arange(draws)), batch_size=_DRAWS_AT_ONCE
    )
    values = np.asarray(values, np.float64)
    return Propagated(values.mean(axis=0), np.atleast_2d(np.cov(values.reshape(draws, -1).T)), values)


def to_arviz(
    model: ErrorModel,
    table: pd.DataFrame | None = None,
    *,
    key: PRNGKeyArray | int,
    signal: str | None = None,
    draws: int = 1000,
) -> Any:
    """Draws of one signal's weights for ArviZ. With `table`, also the log likelihood of its supported rows."""
    import arviz

    surface = model.surface(signal)
    signal = next(name for name, candidate in model.surfaces.items() if candidate is surface)
    offsets = surface.offsets(draws, numpy_generator(key))
    weights = {f"{name}_weights": (surface.mean + offsets)[None, :, k] for k, name in enumerate(model.family.names)}
    groups: dict[str, Any] = {"posterior": weights}
    labels: dict[str, Any] = {"dims": {name: ["knot"] for name in weights}}
    if table is not None:
        table = table.iloc[model.split(table).get(signal, [])]
        table = table[model.predictors(table)[1] & np.isfinite(numbers(table, model.response))]
        if draws * len(table) > 250_000_000:
            raise InputError(f"{draws:,} draws of {len(table):,} rows need over 1 GB. Give fewer rows or draws.")
        y, parameters = numbers(table, model.response), parameter_function(model, table)
        pointwise = jax.lax.map(
            lambda draw: model.family.log_prob(y, *parameters({signal: draw}).values()), offsets, batch_size=8
        )
        groups |= {"log_likelihood": {model.response: np.asarray(pointwise)[None]}}
        groups |= {"observed_data": {model.response: y}}
        labels["dims"][model.response] = ["row"]
    if arviz.__version__.startswith("0."):  # the last series for Python 3.11 takes the groups as keywords
        return arviz.from_dict(**groups, **labels)
    return arviz.from_dict(groups, **labels)
