"""Probe what the contextual embedding of a word knows about the words around it."""

__version__ = "0.3.0"
