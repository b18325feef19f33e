"""Cell Ranger's matrices, and tables that stay sparse."""

import gzip

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from bayesieve.data import matrices
from bayesieve.data.errors import InputError
from bayesieve.data.matrices import dense, is_sparse, matrix_of
from bayesieve.data.readers.reader import read_table

COUNTS = np.random.default_rng(0).poisson(np.geomspace(0.05, 9, 40), (30, 40))
CELLS, GENES = [f"c{i}" for i in range(30)], [f"g{j}" for j in range(40)]
FEATURES = [(g, g.upper(), "Gene Expression" if g != "g39" else "Antibody Capture") for g in GENES]


@pytest.fixture
def folder(tmp_path):
    scipy.io.mmwrite(tmp_path / "GSM1_matrix.mtx", scipy.sparse.coo_array(COUNTS.T))
    pd.DataFrame(FEATURES).to_csv(tmp_path / "GSM1_features.tsv.gz", sep="\t", header=False, index=False)
    (tmp_path / "GSM1_barcodes.tsv").write_text("\n".join(CELLS))
    pd.DataFrame({"class": ["u", "v", None] * 10}, CELLS).to_csv(tmp_path / "about.csv")
    with h5py.File(tmp_path / "a.h5", "w") as store:
        matrix = scipy.sparse.csc_array(COUNTS.T)
        parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        texts = zip(("id", "name", "feature_type"), np.array(FEATURES, "S").T, strict=True)
        parts |= {"barcodes": np.array(CELLS, "S")} | {f"features/{name}": text for name, text in texts}
        store.update({f"matrix/{name}": part for name, part in parts.items()})
    return tmp_path


@pytest.mark.parametrize("name", ["", "GSM1_matrix.mtx", "a.h5"])
def test_cells_are_rows_and_one_kind_of_feature_is_read(folder, name):
    table = read_table(folder / name, normalise=False)
    np.testing.assert_array_equal(table, COUNTS[:, :-1])
    assert (list(table.index), table.variables.loc["g3", "symbol"]) == (CELLS, "G3")
    assert list(read_table(folder / name, sheet="Antibody Capture", normalise=False)) == ["g39"]


@pytest.mark.parametrize(
    "options", [{}, {"log": True}, {"predictors": "g3?"}, {"where": "g38>5", "aside": "g37"}]
)
def test_a_large_matrix_stays_sparse_and_gets_the_same_numbers(folder, monkeypatch, options):
    options = options | {"labels": folder / "about.csv", "target": "class"}
    small = read_table(folder, **options)
    monkeypatch.setattr(matrices, "LEAST_SPARSE_CELLS", 0)
    large = read_table(folder, **options)
    assert is_sparse(large) and not is_sparse(small) and large.summary() == small.summary()
    np.testing.assert_allclose(dense(matrix_of(large)), small, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("GSM1_matrix.mtx", lambda text: text[:-200], "matrix.mtx can't be read"),
        ("GSM1_matrix.mtx", lambda text: text[:-4] + " x\n", r"matrix.mtx can't be read: Line \d+"),
        ("GSM1_barcodes.tsv", lambda text: "barcode\n" + text, "barcodes.tsv: It has 31 rows"),
    ],
)
def test_a_cut_off_or_malformed_file_is_named(folder, name, change, message):
    (folder / name).write_text(change((folder / name).read_text()))
    with pytest.raises(InputError, match=message):
        read_table(folder)


def test_sparse_anndata_stays_sparse_with_a_code_for_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(matrices, "LEAST_SPARSE_CELLS", 0)
    pytest.importorskip("anndata").AnnData(scipy.sparse.csr_array(COUNTS)).write_h5ad(tmp_path / "a.h5ad")
    table = read_table(tmp_path / "a.h5ad", missing=[7, "unknown"], normalise=False)
    assert is_sparse(table)
    np.testing.assert_array_equal(dense(matrix_of(table)), np.where(COUNTS == 7, np.nan, COUNTS))


def test_the_example_of_10x_agrees_with_its_entries(shared_data):
    table, counts = read_table(shared_data / "raw" / "10x", normalise=False), np.zeros((1107, 507))
    with gzip.open(shared_data / "raw" / "10x" / "matrix.mtx.gz") as stream:
        genes, cells, reads = np.loadtxt(stream, int, skiprows=3).T
    counts[cells - 1, genes - 1] = reads
    np.testing.assert_array_equal(table, counts)
