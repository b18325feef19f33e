"""Make new genotypes count the alleles that a fit's did.

A SNP's alleles are written "A/G", the counted one first, and "A/" if the file doesn't give the other.
"""

import re
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError, listing
from bayesieve.data.numbers import with_values

_RECODED = re.compile(r"(.+)_([ACGTNDI]+|\d|\*|<.+>)(?:\(/(\w+)\))?")  # rs1_A or rs1_A(/G), as in a .raw file
_OTHER_STRAND = {"A": "T", "T": "A", "C": "G", "G": "C"}


@cache  # so that a million SNPs share a few strings
def allele_pair(counted: str, other: str | None) -> str:
    return "/".join("" if allele in ("0", ".", None) else str(allele).upper() for allele in (counted, other))


def alleles_in_names(names: list[str]) -> dict[str, str]:
    return {name: allele_pair(found[2], found[3]) for name in names if (found := _RECODED.fullmatch(name))}


def aligned(genotypes: pd.DataFrame, own: dict[str, str], fitted: dict[str, str]) -> pd.DataFrame:
    """The genotypes under the fit's names, as counts of the fit's alleles."""
    if not own or own == fitted:
        return genotypes
    # A site with several alternate alleles has a column for each, which only its own alleles can stand for.
    ours, theirs = (Counter(map(_snp, names)) for names in (own, fitted))
    by_alleles = {(_snp(name), pair): name for name, pair in own.items()}
    by_snp = {snp: name for name in own if ours[snp := _snp(name)] == theirs[snp] == 1}
    sources = {
        name: name if name in own else by_alleles.get((_snp(name), pair), by_snp.get(_snp(name)))
        for name, pair in fitted.items()
    }
    sources = {name: source for name, source in sources.items() if source in genotypes.columns}
    swaps = {name: _is_swapped(own[str(source)], fitted[name]) for name, source in sources.items()}
    if odd := [name for name, swap in swaps.items() if swap is None]:
        new, old = (pair.strip("/") for pair in (own[str(sources[odd[0]])], fitted[odd[0]]))
        raise InputError(
            f"The alleles of {listing(odd, 20)} can't be matched to the fit's: the first has {new} here, and "
            f"had {old}. Put the file on the fit's strand and build (plink --flip), or exclude these SNPs."
        )
    genotypes = genotypes.rename(columns={source: name for name, source in sources.items()})
    swapped = [name for name, swap in swaps.items() if swap]
    return with_values(genotypes, swapped, np.subtract(2, genotypes[swapped].to_numpy()))


def _snp(name: str) -> str:
    return found[1] if (found := _RECODED.fullmatch(name)) else name


def _is_swapped(new: str, old: str) -> bool | None:
    """None if the pairs differ, or if the same allele may have been read from the other strand."""
    (counted, other), (was_counted, was_other) = new.split("/"), old.split("/")
    if len({counted, other, was_counted, was_other} - {""}) > 2:
        return None
    if (counted and counted == was_counted) or (other and other == was_other):
        return False
    if (counted and counted == was_other) or (other and other == was_counted):
        return True
    if _OTHER_STRAND.get(counted or other) == (was_counted or was_other):
        return None
    return bool(counted and was_counted)
