"""The figures of a study. figure.py is the way in, and registry.py says which module draws each kind."""
