"""Cell Ranger's matrix of counts: a folder of three files, or one HDF5 file."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy.sparse import csr_array, issparse

from bayesieve.data.errors import InputError, listing, unknown_name
from bayesieve.data.matrices import Matrix, frame_of, sparse_if_large, stored
from bayesieve.data.readers.grid import reading, text_lines, text_rows
from bayesieve.data.readers.table import Sheet, distinct_names

GENES = "Gene Expression"


def read_matrix_market(path: Path, encoding: str, kind: str | None) -> Sheet:
    """With the features and barcodes beside it, under the same prefix, as GEO adds one."""
    prefix = path.name[: path.name.lower().rindex(".mtx")].removesuffix("matrix")
    with reading(path):
        counts = scipy.io.mmread(path, spmatrix=False)
    features, barcodes = (
        _listed(path.parent, prefix, names, count, encoding)
        for names, count in zip((("features", "genes"), ("barcodes",)), counts.shape, strict=True)
    )
    counts = counts.T
    if issparse(counts):
        counts.data = counts.data.astype(np.float32)
    return _sheet(counts, features, barcodes[0].tolist(), kind)


def read_hdf5(path: Path, kind: str | None) -> Sheet:
    with h5py.File(path, "r") as store:
        if "matrix/features" not in store:
            raise InputError("It isn't a matrix of Cell Ranger 3 or later. Save it as .h5ad, and read that.")
        found = store["matrix"]
        parts = found["data"].astype(np.float32)[:], found["indices"][:], found["indptr"][:]
        features = [found["features"][name].asstr()[:] for name in ("id", "name", "feature_type")]
        counts, barcodes = csr_array(parts, found["shape"][:][::-1]), found["barcodes"].asstr()[:].tolist()
    counts.check_format()
    return _sheet(counts, pd.DataFrame(dict(enumerate(features))), barcodes, kind)


def _listed(folder: Path, prefix: str, names: tuple[str, ...], count: int, encoding: str) -> pd.DataFrame:
    paths = [folder / f"{prefix}{name}.tsv{suffix}" for name in names for suffix in (".gz", "")]
    if (path := next(filter(Path.exists, paths), None)) is None:
        raise InputError(f"A 10x matrix needs {paths[1].name} or {paths[0].name} beside it.")
    with reading(path):
        rows = [row for row in text_rows(text_lines(path, encoding)) if any(map(str.strip, row[1]))]
        if len(rows) != count:
            raise InputError(
                f"It has {len(rows):,} rows, and needs {count:,}. Is it cut short, or has it a header?"
            )
        for line, cells in rows:
            if len(cells) != len(rows[0][1]):
                raise InputError(f"Row {line} has {len(cells)} cells, but the first has {len(rows[0][1])}.")
    return pd.DataFrame([[" ".join(cell.split()) for cell in cells] for _, cells in rows])


def _sheet(counts: Matrix, features: pd.DataFrame, barcodes: list[str], kind: str | None) -> Sheet:
    """Antibodies, guides and peaks have depths of their own, so one kind of feature is read."""
    notes: list[str] = []
    features = features.rename(columns={1: "symbol"})
    features["kind"] = features.pop(2).str.title() if 2 in features else GENES
    kinds = features["kind"].unique().tolist()
    if (kind := (kind or (GENES if GENES in kinds else kinds[0])).title()) not in kinds:
        raise unknown_name(kind, kinds, "kind of feature")
    if others := [other for other in kinds if other != kind]:
        notes.append(f"Read the features of kind {kind!r}; --sheet chooses another ({listing(others)}).")
        chosen = (features["kind"] == kind).to_numpy()
        counts, features = csr_array(counts)[:, chosen], features[chosen]
    names = distinct_names(features.pop(0).tolist(), notes)
    cells, ids = (
        frame_of(sparse_if_large(counts), None, names),
        pd.Index(distinct_names(barcodes, notes, "sample")),
    )
    whole = bool((stored(counts)[:100_000] % 1 == 0).all())
    return Sheet(cells, cells[[]], ids, features.set_axis(names), notes, counted=whole)
