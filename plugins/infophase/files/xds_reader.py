"""Reading XDS_ASCII files from CORRECT and XSCALE, and INTEGRATE.HKL."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import gemmi
import numpy as np

from infophase.core.arrays import Floats, Ints
from infophase.files.access import damaged, parsing, read_blocks, scratch_file
from infophase.files.cells import settle_symmetry
from infophase.files.limits import check_row_count, checked_indices
from infophase.files.table import (
    UNSCALED,
    ReadOptions,
    Scan,
    Table,
    known_wavelength,
    make_columns,
)

_END_OF_HEADER, _END_OF_DATA = b"!END_OF_HEADER", b"!END_OF_DATA"
_MAX_HEADER_BYTES = 1 << 26
_PIECE_BYTES = 8 << 20
_KEYWORD = re.compile(r"([^\s=!]+)=\s*([^=\n]*?)(?=\s+[^\s=]+=|\s*$)")

Keywords = dict[str, list[str]]


def read_xds(path: Path, options: ReadOptions) -> list[Table]:
    header, blocks = _split_header(read_blocks(path))
    keywords, sets = _keywords(header.decode("latin-1"))
    with parsing("XDS_ASCII"):
        cell = [float(word) for word in keywords.get("UNIT_CELL_CONSTANTS", [])[:6]]
        wavelengths = [_number(source, "X-RAY_WAVELENGTH") for source in (keywords, *sets.values())]
    symmetry = settle_symmetry(
        cell or None, " ".join(keywords.get("SPACE_GROUP_NUMBER", [])), options
    )
    wavelength = next(filter(None, map(known_wavelength, wavelengths)), None)

    pieces = list(_read_pieces(header, blocks))
    check_row_count(sum(len(piece[0]) for piece in pieces))
    hkl, intensity, sigma, frame, iset = map(np.concatenate, zip(*pieces, strict=True))
    del pieces
    scan = None
    if keywords.get("MERGE") != ["TRUE"]:
        has_frames = "ITEM_ZD" in keywords or "FORMAT" not in keywords
        with parsing("XDS_ASCII"):
            scan = _scan(iset, frame if has_frames else None, keywords, sets)
    columns = make_columns("I SIGI", "JQ", [intensity, sigma], wavelength)
    warnings = [] if "FORMAT" in keywords else [UNSCALED]
    return [Table(symmetry, hkl, columns, scan, wavelength=wavelength, warnings=warnings)]


def _split_header(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    text = b""
    for block in blocks:
        text += block
        if _END_OF_HEADER in block:
            header, _, rest = text.partition(_END_OF_HEADER)
            return header.lstrip(), chain([rest.partition(b"\n")[2]], blocks)
        if len(text) > _MAX_HEADER_BYTES:
            break
    raise damaged("XDS_ASCII", "it has no !END_OF_HEADER")


def _keywords(header: str) -> tuple[Keywords, dict[int, Keywords]]:
    """The header's values, and those of each ISET: gemmi keeps the scan's to itself."""
    general: Keywords = {}
    sets: dict[int, Keywords] = {}
    for line in header.splitlines():
        found = {name: value.split() for name, value in _KEYWORD.findall(line[:512])}
        iset = "".join(found.get("ISET", []))
        (sets.setdefault(int(iset), {}) if iset.isdecimal() else general).update(found)
    return general, sets


def _number(keywords: Keywords, name: str, default: float = np.nan) -> float:
    return float(keywords[name][0]) if keywords.get(name) else default


def _read_pieces(header: bytes, blocks: Iterator[bytes]) -> Iterator[tuple[np.ndarray, ...]]:
    """Hand gemmi a few megabytes at a time: it holds 88 bytes a record, where we keep 28."""
    with scratch_file() as scratch:
        finished = False
        while not finished:
            with scratch.open("wb") as piece:
                piece.write(header + _END_OF_HEADER + b"\n")
                while not finished and piece.tell() < len(header) + _PIECE_BYTES:
                    block = next(blocks, None)
                    if block is None:
                        raise damaged("XDS_ASCII", "it has no !END_OF_DATA")
                    finished = b"!" in block and _END_OF_DATA in block
                    piece.write(block)
                piece.write(b"\n" if finished else _END_OF_DATA + b"\n")
            with parsing("XDS_ASCII", scratch):
                xds = gemmi.read_xds_ascii(str(scratch))
            scratch.unlink()
            if not xds.data_size:
                yield np.empty((0, 3), np.int32), *np.empty((3, 0), np.float32), np.empty(0, int)
                continue
            with np.errstate(over="ignore"):
                reals = [
                    a.astype(np.float32) for a in (xds.iobs_array, xds.sigma_array, xds.zd_array)
                ]
            yield checked_indices(xds.miller_array), *reals, xds.iset_array.astype(np.int32)


def _scan(iset: Ints, frame: Floats | None, keywords: Keywords, sets: dict[int, Keywords]) -> Scan:
    """The angle is STARTING_ANGLE + OSCILLATION_RANGE (ZD - STARTING_FRAME + 1)."""
    numbers = np.unique(iset)
    sweep = np.searchsorted(numbers, iset).astype(np.int32)
    if frame is None:
        return Scan(sweep)
    frame = np.nan_to_num(frame, copy=False, posinf=0, neginf=0)
    step, origin = np.empty((2, len(numbers)), dtype=np.float32)
    for place, number in enumerate(numbers):
        own = {**keywords, **sets.get(int(number), {})}
        width = _number(own, "OSCILLATION_RANGE")
        start = _number(own, "STARTING_ANGLE", 0) - width * (_number(own, "STARTING_FRAME", 1) - 1)
        step[place], origin[place] = (width, start) if 0 < abs(width) < 360 else (np.nan, np.nan)
    return Scan(sweep, frame, None if np.isnan(step).all() else origin[sweep] + step[sweep] * frame)
