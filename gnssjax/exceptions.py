"""The errors that gnssjax raises on purpose. The command line prints them without a traceback."""


class InputError(ValueError):
    """A file, table or option cannot be used. The message names it, the cause and the remedy."""


class ConvergenceError(RuntimeError):
    """A fit found no usable answer."""
