from . import gnss as gnss
from . import io as io
from .exceptions import InputError as InputError
from . import regression as regression
from .exceptions import ConvergenceError as ConvergenceError
from .workflows.loading import load as load
