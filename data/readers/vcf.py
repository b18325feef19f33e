"""VCF and BCF files as counts of alternate alleles, read by htslib through cyvcf2."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.data.alleles import allele_pair
from bayesieve.data.errors import InputError, from_extra
from bayesieve.data.numbers import blocks, check_memory
from bayesieve.data.readers.grid import text_lines
from bayesieve.data.readers.table import Sheet, distinct_names

UNCALLED, NO_COPY = -1, -2  # htslib's codes for "." and for the second copy of a haploid call
_ALLELE = r'[^\s,"]+'
_SITE = re.compile(
    rf"[^#\s]\S*\t\d+\t[^\t]+\t{_ALLELE}\t{_ALLELE}(,{_ALLELE})*(\t[^\t]+){{3}}\tGT[:\t]", re.ASCII
)
_CUT_CALL = re.compile(r"\t[\d.]+[/|][^\t\n]+\t[\d.]+\Z")  # 0/1, then a 0 that would pass for haploid
_ASK = "Is the file cut short, or saved by a spreadsheet?"
_FACTS = ["site", "chromosome", "position", "allele", "reference", "filter"]


def read_vcf(path: Path) -> Sheet:
    """A column for each alternate allele of each site."""
    from_extra("formats", "cyvcf2.cyvcf2").set_htslib_log_level(0)
    try:
        vcf = from_extra("formats", "cyvcf2").VCF(str(path.absolute()))
    except Exception:  # cyvcf2 raises nothing more specific
        raise InputError(
            "Its header isn't that of a VCF file: ##fileformat first, #CHROM last, with tabs and distinct "
            "sample names. Was it saved by a spreadsheet? Give the original, plain or gzipped."
        ) from None
    if not (samples := vcf.samples):
        raise InputError("This VCF file lists sites, but no sample's genotypes.")
    cells, facts, sites = bytearray(), [], 0
    with closing(vcf):
        rows = None if path.suffix.lower() == ".bcf" else _checked_rows(path, len(samples))
        try:
            for record in islice(vcf, None if rows is None else len(rows)):
                site = record.ID or f"{record.CHROM}:{record.POS}"
                for allele, counts in _allele_counts(record):
                    cells += counts.data
                    facts.append(
                        (site, record.CHROM, record.POS, allele, record.REF, record.FILTER or "PASS")
                    )
                if (sites := sites + 1) % 10_000 == 0:
                    check_memory(len(samples), len(facts), 1, held=True)
        except InputError:
            raise
        except Exception:
            place = f"Site {sites + 1:,}" if rows is None else f"Row {rows[sites]}"
            raise InputError(f"{place} has a genotype or other field that can't be read. {_ASK}") from None
    if not sites:
        raise InputError("There is a header but no data under it.")
    counts = _with_gaps(np.frombuffer(cells, np.int8).reshape(-1, len(samples)))
    return _sheet(counts.T, samples, pd.DataFrame(facts, columns=_FACTS), sites)


def _checked_rows(path: Path, samples: int) -> list[int]:
    """The rows of the sites. htslib names none, and misreads a faulty layout or crashes on it."""
    rows, blank, text = list[int](), 0, ""
    for row, text in dropwhile(
        lambda line: line[1].startswith(("##", "#CHROM")), text_lines(path, "latin-1")
    ):
        if text.isspace():
            blank = blank or row
        elif blank or not _SITE.match(text) or text.count("\t") != 8 + samples:
            raise InputError(
                f"Row {blank or row} isn't a site: CHROM, a whole POS, ID, REF, ALT, QUAL, FILTER, INFO, a "
                f"FORMAT that starts with GT and {samples:,} genotypes. {_ASK}"
            )
        else:
            rows.append(row)
    if _CUT_CALL.search(text):
        raise InputError(f"Row {rows[-1]} ends within a genotype. {_ASK}")
    return rows


def _allele_counts(record: Any) -> Iterator[tuple[str, np.ndarray]]:
    alternates, calls = record.ALT or ["."], record.genotype.array().T[:-1].copy()
    if calls.max() > len(record.ALT):
        raise ValueError("a call of an allele that isn't listed")
    # As in PLINK, a haploid call counts twice.
    calls, plain = calls if len(calls) > 1 else np.vstack([calls, calls]), calls.min() >= 0
    if not plain:
        np.copyto(calls[1], calls[0], where=calls[1] == NO_COPY)
    for code, allele in enumerate(alternates, 1):
        counts = np.add.reduce((calls == code).view(np.int8), dtype=np.int8)
        if not plain:
            counts[np.logical_or.reduce(calls == UNCALLED)] = UNCALLED
        yield allele, counts


def _with_gaps(counts: np.ndarray) -> np.ndarray:
    if counts.min() >= 0:
        return counts
    check_memory(counts.shape[1], len(counts), 4)
    numbers = counts.astype(np.float32)
    for part in blocks(*counts.shape):
        np.putmask(numbers[part], counts[part] == UNCALLED, np.nan)
    return numbers


def _sheet(counts: np.ndarray, samples: list[str], facts: pd.DataFrame, sites: int) -> Sheet:
    places, alleles, references = (facts[name].tolist() for name in ("site", "allele", "reference"))
    notes, columns = (
        [f"{sites:,} sites have {len(facts):,} columns, one for each alternate allele."],
        Counter(places),
    )
    names = [site if columns[site] == 1 else f"{site}_{x}" for site, x in zip(places, alleles, strict=True)]
    names = distinct_names(names, notes)
    if failed := int((facts["filter"] != "PASS").sum()):
        notes.append(f"{failed:,} of them didn't pass the file's FILTER, and were kept.")
    cells = pd.DataFrame(counts, columns=names, copy=False)
    sheet = Sheet(cells, cells[[]], pd.Index(samples), facts.set_axis(names), notes)
    sheet.alleles = dict(zip(names, map(allele_pair, alleles, references), strict=True))
    sheet.methods.append(
        "Genotypes were coded as the count of each alternate allele. A haploid call counted twice, and a "
        "call that lacked an allele was missing."
    )
    return sheet
