"""The packages that are installed into one session."""
