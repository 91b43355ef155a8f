"""Fcalc, bulk solvent, FFT maps, peaks and the translation function."""
