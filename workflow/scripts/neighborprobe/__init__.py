"""Probe what the contextual embedding of a word knows about the words around it."""

from neighborprobe import moved

__version__ = "0.1.0"

moved.install()
