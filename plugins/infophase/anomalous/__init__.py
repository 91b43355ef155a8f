"""Friedel pairing, the error model, estimators and SAD phase probabilities."""
