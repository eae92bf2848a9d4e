"""Table 2 of Barbero et al. on our stations, beside PCA, and numbers for what the latent plots show."""

import argparse
import logging
from pathlib import Path

from bench.common import data_folder, show
from gnssjax import autoencoder
from gnssjax.report.latent import plot_decoder, plot_generalisation, plot_latent
from gnssjax.workflows.errors import error_table

OPEN_SKY = {
    "ALGO": ["2019-01-25/*"],
    "BRUX": ["2020-08-17/*"],
    "CEBR": ["2018-07-19/*"],
    "ESBC": ["2020-06-25/ESBC*", "2020-06-25/MOJN*"],
    "KIRU": ["2024-03-30/*"],
    "WTZZ": ["2020-06-25/WTZZ*", "2020-06-25/MOJN*"],
    **{
        name.upper(): [f"2016-02-13/{name}*", "2016-02-13/esa*"]
        for name in ("brmu", "bshm", "lhaz", "polv", "suth", "tlse", "tow2", "zeck")
    },
}
STATIONS = OPEN_SKY | {"MOZA": ["2025-01-01/MOZA/*", "2025-01-01/COD*"]}


def station_files(name):
    return [path for pattern in STATIONS[name] for path in sorted((data_folder() / "stations").glob(pattern))]


def station_samples(names):
    logging.getLogger("gnssjax").setLevel(logging.ERROR)  # notes on the orbits of other constellations
    return {name: autoencoder.sample_table(error_table(station_files(name))) for name in names}


def with_spreads(study, column):
    summary = study.summary(column)
    cells = {on: summary[on].apply("{0[mean]:.2f} ± {0[std]:.2f}".format, axis=1) for on, _ in summary}
    models = study.errors.groupby("category")["model"].nunique()[summary.index]
    return {"category": summary.index, "models": models, **cells}


def interpret(study, samples, folder):
    first, second = (study.models[n] for n in study.errors.query("category == 'MIX_8_AE'")["model"].unique()[:2])
    trained_on = autoencoder.join_stations({name: samples[name] for name in first.stations})
    models = {"auto-encoder": first, "PCA": autoencoder.fit_pca(trained_on, key=0)}
    rows = [
        {"station": name, "column": column}
        | {kind: autoencoder.smoothness(model, samples[name], column, key=0) for kind, model in models.items()}
        for column in ("elevation_deg", "detrended_cn0_1_dbhz")
        for name in ("ESBC", "TLSE", "POLV", "MOZA")
    ]
    show(f"Smoothness (R²) under the model of {'+'.join(first.stations)}", rows)
    some = {name: samples[name] for name in ("ESBC", "CEBR", "TLSE", "TOW2", "POLV", "MOZA")}
    show("Overlap", autoencoder.overlap(first, some).round(2).reset_index(names="station"))
    print(f"\nTwo MIX_8 models, aligned, agree to R² {autoencoder.align(second, first, trained_on).agreement:.2f}")
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        by_profile = {}
        for name in OPEN_SKY:
            by_profile.setdefault(autoencoder.profile_of(samples[name]), {})[name] = samples[name]
        two = {name: samples[name] for name in ("TLSE", "ESBC")}
        drawn = {
            "generalisation": plot_generalisation(study),
            "profiles": plot_latent(first, {p: autoencoder.join_stations(s) for p, s in by_profile.items()}, "station"),
            "elevation": plot_latent(first, trained_on, ["cn0_2_dbhz", "elevation_deg"]),
            "detrended": plot_latent(first, two, "detrended_cn0_1_dbhz"),
            "decoder": plot_decoder(first),
        }
        for name, figure in drawn.items():
            figure.savefig(folder / f"{name}.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=7, help="for each category, 2 or more")
    parser.add_argument("--steps", type=int, default=autoencoder.Recipe.steps)
    parser.add_argument("--figures", type=Path, help="a folder for figures 2 to 5")
    options = parser.parse_args()
    samples, recipe = station_samples(STATIONS), autoencoder.Recipe(steps=options.steps)
    about = [
        {"station": name, "samples": len(own), "arcs": own["arc"].nunique(), "profile": autoencoder.profile_of(own)}
        for name, own in samples.items()
    ]
    show(f"Stations. Every model draws {recipe.samples:,} samples, repeating those of short stations", about)
    good, degraded = {name: samples[name] for name in OPEN_SKY}, {"MOZA": samples["MOZA"]}
    study = autoencoder.study_generalisation(good, degraded, key=0, models_per_category=options.models, recipe=recipe)
    show("Mean absolute error on unseen stations, and on left-out arcs of training ones", with_spreads(study, "mae"))
    show("The same for PCA with two components", with_spreads(study, "pca_mae"))
    own = study.errors.query("category == 'EQ_CN0_AE' and trained")
    show("EQ_CN0 models on their own station", own[["station", "mae", "pca_mae"]])
    interpret(study, samples, options.figures)


if __name__ == "__main__":
    main()
