import os
import subprocess
import sys
from pathlib import Path

import arviz as az
import fits
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesieve as bs


def reloaded(trace, folder):
    bs.save(trace, folder / "fit.nc")
    return bs.load(folder / "fit.nc")


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    bs.save(fits.fit("boolean"), path)
    return path.read_bytes()


@pytest.mark.parametrize("kind", ["boolean", "probit", "series"])
def test_a_file_of_format_1_still_gives_the_predictions_that_it_gave(kind):
    """Each holds 16 draws of `fits.fit`, and as an attribute its predictions for the first three rows."""
    trace = bs.load(Path(__file__).parent / "format1" / f"{kind}.nc")
    assert trace.attrs["bayesieve_format"] == 1
    np.testing.assert_allclose(bs.predict(trace, fits.inputs(kind)[0][:3]), trace.attrs["predicted"], 1e-5)
    assert bs.cross_validate(trace, folds=2, precision=0.1, random_seed=0).converged


def test_a_new_process_gives_the_same_answers_without_the_model(tmp_path):
    trace, (X, _) = fits.fit("boolean"), fits.table()
    bs.save(trace, tmp_path / "fit.nc")
    X.to_csv(tmp_path / "X.csv")
    script = (
        "import pandas as pd, bayesieve as bs; t = bs.load('fit.nc'); X = pd.read_csv('X.csv', index_col=0); "
        "print(pd.concat([bs.inclusion(t), bs.predict(t, X)]).to_json())"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert done.stdout.decode().strip() == pd.concat([bs.inclusion(trace), bs.predict(trace, X)]).to_json()


def test_arviz_opens_the_file_which_names_its_format_seed_and_libraries(content, tmp_path):
    (tmp_path / "fit.nc").write_bytes(content)
    opened = az.from_netcdf(tmp_path / "fit.nc")
    assert opened["posterior"]["gamma"].equals(fits.fit("boolean")["posterior"]["gamma"])
    assert (opened.attrs["bayesieve_format"], opened["posterior"].attrs["random_seed"]) == (2, 1)
    assert (opened.attrs["numpy_version"], opened.attrs["bayesieve_version"]) == (
        np.__version__,
        bs.__version__,
    )
    assert opened["posterior"]["gamma"].encoding["zlib"]


def test_awkward_names_and_labels_keep_their_types(tmp_path):
    names = ["HLA-A", "HLA_A", "14-3-3", "NOT", "1", 1, "TGF-β", "a/b", "", "two\nlines"]
    X = pd.DataFrame(np.random.default_rng(0).integers(2, size=(30, len(names))), columns=names)
    loaded = reloaded(bs.exact(bs.boolean_model(X, X[1] == 1, max_size=1)), tmp_path)
    assert set(bs.inclusion(loaded).index) == set(names)
    assert bs.inclusion(loaded).index[0] == 1
    assert bs.predict(loaded, X).idxmax(axis=1).tolist() == (X[1] == 1).tolist()


@settings(max_examples=6)
@given(
    labels=st.lists(st.text() | st.integers() | st.booleans(), min_size=1, unique=True),
    note=st.none() | st.text(),
)
def test_any_labels_and_attributes_come_back(labels, note, tmp_path_factory):
    draws = xr.Dataset(
        {"x": ("name", np.zeros(len(labels)))}, {"name": np.array(labels, object)}, {"note": note}
    )
    loaded = reloaded(xr.DataTree.from_dict({"posterior": draws}), tmp_path_factory.mktemp("labels"))
    assert loaded["posterior"]["name"].values.tolist() == labels
    assert loaded["posterior"].attrs == {"note": note}


@pytest.mark.parametrize("share", [0, 0.0001, 0.1, 0.5, 0.999])
def test_a_file_that_is_cut_off_is_refused(content, share, tmp_path):
    (tmp_path / "fit.nc").write_bytes(content[: int(share * len(content))])
    with pytest.raises(bs.InputError, match=r"fit\.nc is cut off or damaged"):
        bs.load(tmp_path / "fit.nc")


def test_foreign_newer_and_absent_files_are_named_as_such(tmp_path):
    (tmp_path / "table.nc").write_text("a,b\n1,2\n")
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    xr.Dataset(attrs={"bayesieve_format": 3}).to_netcdf(tmp_path / "newer.nc", engine="h5netcdf")
    causes = {
        "table": "not a netCDF",
        "other": "not a fit",
        "newer": "format 3.*Upgrade",
        "absent": "no file",
    }
    for name, cause in causes.items():
        with pytest.raises(bs.InputError, match=cause):
            bs.load(tmp_path / f"{name}.nc")


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(content, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "fit.nc").write_bytes(content)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        bs.save(fits.fit("series"), tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_a_loaded_fit_can_be_saved_over_its_own_file(tmp_path):
    loaded = reloaded(fits.fit("boolean"), tmp_path)
    assert reloaded(loaded, tmp_path).identical(loaded)


def test_swapped_arguments_and_a_missing_folder_are_explained(tmp_path):
    with pytest.raises(bs.InputError, match="Expected a trace"):
        bs.save("fit.nc", fits.fit("boolean"))
    with pytest.raises(bs.InputError, match="no folder"):
        bs.save(fits.fit("boolean"), tmp_path / "absent" / "fit.nc")
