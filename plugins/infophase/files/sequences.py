"""Reading sequences: FASTA, PIR, or bare one-letter codes."""

import re
from pathlib import Path

from infophase.core.errors import InfophaseError
from infophase.files.access import naming, open_bytes


def read_sequences(path: Path | str) -> list[str]:
    """The chains of a file, in upper case."""
    with naming(path), open_bytes(Path(path)) as stream:
        text = stream.read().decode("latin-1")
        records = re.split(r"(?m)^\s*>(?:[PFDRN][1LC3];.*\n)?.*$", text)
        chains = [re.sub(r"[\s\d*-]", "", record).upper() for record in records]
        if not re.fullmatch("[A-Z]+", "".join(chains)):
            raise InfophaseError("holds no sequence of one-letter codes; give a FASTA file.")
        return [chain for chain in chains if chain]
