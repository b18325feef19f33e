"""What the notebooks share. Importing it also makes the peers in benchmarks/ importable."""

import logging
import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pymc

CHECKOUT = Path(__file__).resolve().parents[1]
QUICK = bool(os.environ.get("BAYESIEVE_QUICK"))  # the reduced size of `make notebooks`
DATA = CHECKOUT / os.environ.get("BAYESIEVE_DATA", "../shared/data")  # public data sets that no package ships

sys.path.append(str(CHECKOUT))
logging.getLogger(pymc.__name__).setLevel(logging.ERROR)  # after the import, which sets it
pd.set_option("display.precision", 3, "display.max_colwidth", 80, "display.width", 120)
plt.rcParams.update(
    {
        "figure.dpi": 80,
        "figure.constrained_layout.use": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": plt.cycler(color=["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"]),
        "legend.frameon": False,
    }
)


def shown(table):
    """A table to two places, with blanks where there is no figure."""
    return table.map(lambda value: "" if pd.isna(value) else f"{value:.2f}".removesuffix(".00"))
