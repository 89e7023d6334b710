"""What opmatch starts the user's interpreter on, with a backend's file as the argument."""

import sys
from pathlib import Path

from opmatch.module import serve

serve(Path(sys.argv[1]))
