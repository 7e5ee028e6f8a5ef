"""Probe what the contextual embedding of a word knows about the words around it."""
