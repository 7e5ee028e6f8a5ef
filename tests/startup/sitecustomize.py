"""Python imports this in each process that a test starts, since conftest.py puts this folder on PYTHONPATH.

Such a process does little but import modules, whose objects the garbage collector searches again and again. That
takes a quarter of the time of a call of Snakemake.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
