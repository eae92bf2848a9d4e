"""From the files of one site or many to their assessments and a page."""

from collections.abc import Callable, Iterable, Sequence

from gnssjax.autoencoder.assessment import Assessment, assess
from gnssjax.autoencoder.model import AutoEncoder
from gnssjax.autoencoder.pretrained import load_pretrained
from gnssjax.autoencoder.samples import FEATURES
from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike
from gnssjax.workflows.loading import load
from gnssjax.workflows.sites import read_sites


def survey_sites(
    paths: PathLike | Iterable[PathLike],
    page: PathLike | None = None,
    *,
    model: AutoEncoder | PathLike | None = None,
    observables: Sequence[str] | None = None,
    progress: Callable[[str], None] | None = None,
) -> list[Assessment]:
    """Assess each static receiver in the files, and write `page` if it is given.

    Args:
        paths: logs and any orbit files, in any order.
        model: what to compare the sites with; by default the pretrained model.
        observables: the two signals that the model is given; by default its own pair, if it was trained on only one.
    """
    if not isinstance(model, AutoEncoder):
        model = load_pretrained() if model is None else load(model, "autoencoder")
    if others := [name for name in model.features if name not in FEATURES]:
        raise InputError(f"The model takes {others}, which a survey lacks. Train one with `gnssjax train-survey`.")
    if observables is None and len(model.observables) == 1:
        observables = model.observables[0]
    assessments = [assess(*site, model) for site in read_sites(paths, observables, progress=progress)]
    if page is not None:
        from gnssjax.report.survey import survey_page

        if progress:
            progress("Drawing the page")
        survey_page(assessments, model, page)
    return assessments
