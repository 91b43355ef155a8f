"""One thin ProgramTemplate class a command, and the parser that they share."""

import os

# The programs run in parallel by process. Idle BLAS threads would only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
