"""the candidate of `opmatch compare`"""

import opmatch
from opmatch.problems import load

opmatch.on_open(load)
