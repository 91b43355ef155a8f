"""Alignment, genomes and operators, fitness and density constraints."""
