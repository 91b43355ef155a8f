"""The data types, shells, merging and the package's error."""
