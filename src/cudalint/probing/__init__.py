"""Asks the real driver whether it takes each fatbin. No host code of an input is ever run."""
