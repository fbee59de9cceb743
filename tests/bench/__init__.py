"""Measures warmcell beside Jupyter, with the same libraries, in the same run.

The two sides of a measure take turns, so a change in the machine's load falls on both, and the
value of every cell is checked. To add a measure, write a method like those in `latency.py` and
give it a row in `measures.py`.
"""
