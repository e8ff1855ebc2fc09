# Stubs of the extension module, one file for each file of the binding.
from .runtime import *

__version__: str
