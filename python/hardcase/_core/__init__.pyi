# Stubs of the extension module, one file for each file of the binding.
from .data import *
from .ensemble import *
from .graph import *
from .guesses import *
from .naive_bayes import *
from .neighbors import *
from .persist import *
from .rules import *
from .runtime import *
from .sampling import *
from .stream import *
from .svm import *
from .tree import *

__version__: str
