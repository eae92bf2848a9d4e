"""The demonstration, which needs no data."""

from pathlib import Path

import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.io.files import atomic_path
from gnssjax.regression import fit
from gnssjax.report import plot_surfaces
from gnssjax.simulate.study import study_accuracy, study_truth, synthetic_study


def run_demo(folder: Path) -> tuple[pd.DataFrame, list[Path]]:
    """Fit and draw the synthetic study. Returns the fit's accuracy and the files written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be made ({error.strerror}). Choose another folder.") from error
    table = synthetic_study(seed=0)
    model = fit(table, key=0)
    picture, saved = folder / "surfaces.png", folder / "study.model"
    model.save(saved)
    with atomic_path(picture) as scratch:
        plot_surfaces(model, table, truth=study_truth).savefig(scratch, dpi=110)
    return study_accuracy(table, model.predict(table)), [picture, saved]
