"""How many threads are worth running."""

import os
from functools import cache

from joblib import cpu_count


@cache
def usable_cores() -> int:
    """Physical cores, within the container's CPU limit, the affinity mask and OMP_NUM_THREADS."""
    cores = cpu_count(only_physical_cores=True)
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores
