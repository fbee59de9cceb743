"""Saving variables to a file and restoring them. It starts in saving.py and restoring.py."""
