"""Showing variables to a client without changing them. It starts in variables.py."""
