"""The command line: argument parsing and printing only. Each command imports what it needs when it runs."""

import logging
import sys

import typer

from gnssjax.cli import demo, errors, fit, info, position, predict, survey, train
from gnssjax.exceptions import ConvergenceError, InputError

app = typer.Typer(
    help="GNSS multipath error models and positioning on JAX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    info.info,
    errors.errors,
    fit.fit,
    predict.predict,
    predict.export,
    position.position,
    train.train,
    survey.survey,
    survey.train_survey,
):
    app.command()(command)


def main() -> None:
    """The `gnssjax` program."""
    logging.basicConfig(format="%(message)s")
    try:
        app()
    except (InputError, ConvergenceError) as error:
        sys.exit(f"gnssjax: {error}")
    except MemoryError:
        sys.exit("gnssjax: ran out of memory. Give shorter files, or fewer at a time.")
