"""Crystals and sweeps with known truth."""
