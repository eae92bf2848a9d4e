"""Whether latent coordinates help the regression: log scores of GPS L1 C/A errors on left-out arcs."""

import logging

from bench.autoencoder import station_files
from bench.common import show
from gnssjax.autoencoder import load_pretrained, with_latent_covariates
from gnssjax.regression import compare
from gnssjax.workflows.errors import error_table

COVARIATES = [
    ("cn0_dbhz", "elevation_deg"),
    ("latent_1", "latent_2"),
    ("cn0_dbhz", "previous_error_m"),  # the same history, with no network
]


def main():
    logging.getLogger("gnssjax").setLevel(logging.ERROR)
    model = load_pretrained()
    for name in ("ESBC", "TLSE", "MOZA"):
        errors = with_latent_covariates(error_table(station_files(name)), model)
        errors = errors[errors["satellite"].str.startswith("G") & (errors["signal"] == "1C")]
        errors["previous_error_m"] = errors.groupby("arc")["error_m"].shift()
        show(name, compare(errors, covariates=COVARIATES, families=["student_t"], key=0).drop(columns="family"))


if __name__ == "__main__":
    main()
