"""Reading XDS_ASCII files from CORRECT and XSCALE, and INTEGRATE.HKL."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import gemmi
import numpy as np

from infophase.core.arrays import Floats, Ints
from infophase.core.errors import InfophaseError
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
_LARGEST_FRAME = 1e9
_ITEMS = ("H", "K", "L", "IOBS", "SIGMA(IOBS)", "ZD", "ISET")
_USUAL_LAYOUT = re.compile(rb"H K L IOBS SIGMA\(IOBS\)( XD YD ZD (RLP PEAK CORR PSI|PSI ISET))?")
_DIGIT = re.compile(rb"\d")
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

    pieces = list(_read_records(header, keywords, blocks))
    if not pieces:
        raise damaged("XDS_ASCII", "it has no records")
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


def _pieces(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The records, some megabytes at a time: gemmi holds 88 bytes of each, where we keep 28."""
    piece: list[bytes] = []
    for block in blocks:
        if b"!" in block and _END_OF_DATA in block:
            records, _, rest = block.partition(_END_OF_DATA)
            if any(_END_OF_HEADER in text for text in chain([rest], blocks)):
                raise InfophaseError("holds several XDS files, end to end; give them separately.")
            yield b"".join([*piece, records])
            return
        piece.append(block)
        if sum(map(len, piece)) > _PIECE_BYTES:
            yield b"".join(piece)
            piece = []
    raise damaged("XDS_ASCII", "it has no !END_OF_DATA")


def _read_usual(header: bytes, records: bytes) -> Sequence[np.ndarray]:
    """The indices, intensity, sigma, frame and ISET of records laid out as XDS lays them out."""
    with scratch_file() as scratch:
        with scratch.open("wb") as stream:
            stream.writelines([header, _END_OF_HEADER, b"\n", records, _END_OF_DATA, b"\n"])
        with parsing("XDS_ASCII", scratch):
            xds = gemmi.read_xds_ascii(str(scratch))
    return xds.miller_array, xds.iobs_array, xds.sigma_array, xds.zd_array, xds.iset_array


def _read_described(keywords: Keywords, records: bytes) -> Sequence[np.ndarray]:
    """The same from any layout that the header describes, which gemmi does not allow for."""
    with parsing("XDS_ASCII"):
        fields = np.loadtxt(io.BytesIO(records), comments="!", ndmin=2).T
        places = [int(keywords.get(f"ITEM_{item}", ["0"])[0]) for item in _ITEMS]
        if min(places[:5]) < 1:
            raise damaged("XDS_ASCII", "its header does not say where H, K, L, IOBS and SIGMA are")
        h, k, l, *rest = (fields[p - 1] if p else np.ones(fields.shape[1]) for p in places)
    return np.column_stack([h, k, l]), *rest


def _read_records(
    header: bytes, keywords: Keywords, blocks: Iterator[bytes]
) -> Iterator[tuple[np.ndarray, ...]]:
    layout = re.findall(rb"ITEM_(\S+?)= *(\d+)", header)
    in_order = [int(place) for _, place in layout] == list(range(1, len(layout) + 1))
    names = b" ".join(name for name, _ in layout)
    is_usual = "FORMAT" not in keywords or (in_order and _USUAL_LAYOUT.fullmatch(names))
    for records in _pieces(blocks):
        if not _DIGIT.search(records):
            continue
        fields = _read_usual(header, records) if is_usual else _read_described(keywords, records)
        with np.errstate(over="ignore", invalid="ignore"):
            reals = [values.astype(np.float32) for values in fields[1:4]]
            iset = fields[4].astype(np.int32)
        yield checked_indices(fields[0]), *reals, iset


def _scan(iset: Ints, frame: Floats | None, keywords: Keywords, sets: dict[int, Keywords]) -> Scan:
    """The angle is STARTING_ANGLE + OSCILLATION_RANGE (ZD - STARTING_FRAME + 1)."""
    numbers = np.unique(iset) if iset.min() < iset.max() else iset[:1]
    sweep = np.searchsorted(numbers, iset).astype(np.int32, copy=False)
    if frame is None:
        return Scan(sweep)
    frame = np.nan_to_num(frame, copy=False).clip(-_LARGEST_FRAME, _LARGEST_FRAME, out=frame)
    step, origin = np.empty((2, len(numbers)), dtype=np.float32)
    for place, number in enumerate(numbers):
        own = {**keywords, **sets.get(int(number), {})}
        width = _number(own, "OSCILLATION_RANGE")
        start = _number(own, "STARTING_ANGLE", 0) - width * (_number(own, "STARTING_FRAME", 1) - 1)
        known = 0 < abs(width) < 360 and abs(start) < _LARGEST_FRAME
        step[place], origin[place] = (width, start) if known else (np.nan, np.nan)
    return Scan(sweep, frame, None if np.isnan(step).all() else origin[sweep] + step[sweep] * frame)
