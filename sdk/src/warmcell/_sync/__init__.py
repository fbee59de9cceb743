"""The blocking client. All but runtime.py is generated from ../_async."""
