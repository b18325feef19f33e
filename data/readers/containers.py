"""Binary formats, read by their own libraries: AnnData, Parquet and PLINK's .bed."""

import warnings
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from bayesieve.data.alleles import allele_pair
from bayesieve.data.errors import InputError, from_extra, listing, unknown_name
from bayesieve.data.matrices import frame_of, sparse_if_large
from bayesieve.data.memory import require_memory
from bayesieve.data.numbers import WORKING_COPIES, check_memory, compact
from bayesieve.data.readers.grid import find_table
from bayesieve.data.readers.layouts import PEDIGREE, pedigree_sheet, read_grid
from bayesieve.data.readers.spelling import Dialect, cell_text
from bayesieve.data.readers.table import Sheet, distinct_names


def read_anndata(path: Path, layer: str | None) -> Sheet:
    """Cells by genes from `X` or a layer, dense or sparse, with `obs` and `var`."""
    io = from_extra("formats", "anndata.io")
    notes: list[str] = []
    with from_extra("formats", "h5py").File(path, "r") as store, warnings.catch_warnings(action="ignore"):
        layers = list(store.get("layers", []))
        if layer is not None and layer not in layers:
            raise unknown_name(layer, layers, "layer")
        if "obs" not in store or (layer is None and "X" not in store):
            raise InputError(f"There is no matrix X. --sheet chooses a layer ({listing(layers) or 'none'}).")
        obs, var = io.read_elem(store["obs"]), io.read_elem(store["var"])
        kept = store["X" if layer is None else f"layers/{layer}"]
        if hasattr(kept, "shape"):
            check_memory(len(obs), len(var), 4)
        else:
            require_memory(
                WORKING_COPIES * 8 * kept["data"].size, "Its counts", "Save a sample of the cells."
            )
        matrix = io.read_elem(kept)
        logged = layer is None and "uns/log1p" in store  # scanpy's mark
    names = distinct_names([str(name) for name in var.index], notes)
    cells = frame_of(sparse_if_large(matrix), None, names)
    if len(obs.columns):
        notes.append(f"Annotations of the samples: {listing(list(obs.columns), 12)}.")
    return Sheet(cells, _untyped(obs), pd.Index(obs.index), var.set_axis(names), notes, marked_logged=logged)


def read_parquet(path: Path, dialect: Dialect, genes_in_rows: bool) -> Sheet:
    metadata = from_extra("formats", "pyarrow.parquet").read_metadata(path)
    check_memory(metadata.num_rows, metadata.num_columns, 8)
    frame = pd.read_parquet(path)
    indexed = frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex)
    levels = [name or "row name" for name in frame.index.names] if indexed else []
    frame = frame.reset_index(names=levels, allow_duplicates=True) if levels else frame
    if genes_in_rows:
        rows = (["" if pd.isna(cell) else cell_text(cell) for cell in row] for row in frame.to_numpy(object))
        grid = find_table(enumerate(chain([list(map(str, frame.columns))], rows)), [])
        return read_grid(grid, dialect, genes_in_rows)
    notes: list[str] = []
    frame = _untyped(frame.set_axis(distinct_names(list(map(str, frame.columns)), notes), axis=1))
    index, cells = frame.iloc[:, : len(levels)], frame.iloc[:, len(levels) :]
    ids = next((pd.Index(level.map(cell_text)) for _, level in index.items() if level.is_unique), None)
    return Sheet(cells, index, ids, notes=notes, sorted_out=False)


def read_bed(path: Path) -> Sheet:
    """Counts of the first allele, with the .fam and .bim files beside the .bed."""
    for suffix in (".fam", ".bim"):
        if not path.with_suffix(suffix).exists():
            raise InputError(f"A .bed file needs {path.with_suffix(suffix).name} beside it.")
    notes: list[str] = []
    with from_extra("formats", "bed_reader").open_bed(path) as bed:
        check_memory(bed.iid_count, bed.sid_count, 4)
        counts = compact(bed.read(dtype="float32"))
        names = distinct_names(bed.sid.tolist(), notes)
        family = (bed.fid, bed.iid, bed.father, bed.mother, bed.sex, bed.pheno)
        facts = {"chromosome": bed.chromosome, "position": bed.bp_position, "allele": bed.allele_1}
        alleles = dict(zip(names, map(allele_pair, bed.allele_1, bed.allele_2), strict=True))
    pedigree = pd.DataFrame(dict(zip(PEDIGREE, family, strict=True)))
    sheet = pedigree_sheet(pd.DataFrame(counts, columns=names, copy=False), pedigree, notes)
    return replace(sheet, variables=pd.DataFrame(facts, index=names), alleles=alleles)


def _untyped(frame: pd.DataFrame) -> pd.DataFrame:
    """Only the two kinds of column that a text file has: numbers and strings."""
    frame = frame.reset_index(drop=True)
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "iuf":
            text = frame[name].astype(object).map(lambda cell: cell_text(cell).strip(), na_action="ignore")
            frame[name] = text.astype(object).mask(text == "")
        elif not isinstance(dtype, np.dtype):
            frame[name] = frame[name].to_numpy(dtype=float, na_value=np.nan)
    return frame
