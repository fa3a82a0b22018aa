"""Python runs this first in each process that a test starts."""

import gc

gc.set_threshold(20_000)  # at the default, collecting during imports takes a tenth of a short job
