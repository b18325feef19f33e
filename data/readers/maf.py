"""A list of somatic mutations (MAF) as samples by genes, with 1 where a protein is changed."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from bayesieve.data.errors import InputError
from bayesieve.data.numbers import check_memory
from bayesieve.data.readers.grid import Grid
from bayesieve.data.readers.spelling import is_gap
from bayesieve.data.readers.table import Sheet

COLUMNS = ("hugo_symbol", "tumor_sample_barcode", "variant_classification")
# The classes of the MAF specification, divided as maftools divides them.
CHANGING = frozenset(
    {"missense_mutation", "nonsense_mutation", "nonstop_mutation", "splice_site", "translation_start_site"}
    | {"frame_shift_del", "frame_shift_ins", "in_frame_del", "in_frame_ins"}
)
UNCHANGING = frozenset(
    {"silent", "intron", "igr", "rna", "lincrna", "3'utr", "5'utr", "3'flank", "5'flank", "splice_region"}
    | {"targeted_region", "de_novo_start_inframe", "de_novo_start_outofframe", "could_not_determine"}
)
# Oncotator's names for a changed start or stop codon.
_CODONS = ("start_codon_", "stop_codon_")


def is_maf(header: list[str]) -> bool:
    return len(set(_plain(header)).intersection(COLUMNS)) >= 2


def _plain(header: list[str]) -> list[str]:
    return [re.sub(r"[ .]", "_", name.casefold()) for name in header]


def read_maf(grid: Grid) -> Sheet:
    header = _plain(grid.header)
    for name in set(COLUMNS).difference(header):
        raise InputError(f"A MAF file needs the column {name.title()}.")
    places, listed, hits = [header.index(name) for name in COLUMNS], Counter[str](), []
    for line, cells in grid.rows:
        gene, sample, written = (cells[place].strip() for place in places)
        changing = (kind := written.casefold()) in CHANGING or kind.startswith(_CODONS)
        if not (changing or kind in UNCHANGING):
            raise InputError(
                f"Row {line} has the Variant_Classification {written!r}, which isn't one of MAF's, such as "
                "Missense_Mutation or Silent."
            )
        if not sample:
            raise InputError(f"Row {line} has no Tumor_Sample_Barcode.")
        listed[sample] += 1
        if changing and gene and not is_gap(gene):
            hits.append((sample, gene))
    ids, genes = pd.Index(sorted(listed)), pd.Index(sorted({gene for _, gene in hits}))
    if not hits:
        raise InputError("None of its mutations changes a protein.")
    check_memory(len(ids), len(genes), 1)
    mutated, (of_samples, of_genes) = np.zeros((len(ids), len(genes)), np.int8), zip(*hits, strict=True)
    mutated[ids.get_indexer(list(of_samples)), genes.get_indexer(list(of_genes))] = 1
    samples = pd.DataFrame({"listed_mutations": [listed[sample] for sample in ids]})
    sheet = Sheet(pd.DataFrame(mutated, columns=genes), samples, ids, notes=grid.notes, mutations=True)
    sheet.methods.append(
        "A gene was coded 1 in a sample with a missense, nonsense, frameshift, in-frame, splice-site, start "
        f"or stop mutation in it ({len(hits):,} of {listed.total():,} calls), and otherwise 0."
    )
    return sheet
