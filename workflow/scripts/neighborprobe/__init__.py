"""Probe what the contextual embedding of a word knows about the words around it."""

import os

__version__ = "0.2.0"

# Only within a run of the workflow.
if "NEIGHBORPROBE_SOCKETS" in os.environ:
    from neighborprobe.scheduling.warm_start import hand_over

    hand_over()
