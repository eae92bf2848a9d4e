from . import gnss as gnss
from . import io as io
from .exceptions import InputError as InputError
