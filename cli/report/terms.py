"""A sum of rules in words."""

from collections.abc import Iterator

from bayesieve.cli.report.answers import LIKELY, Answers
from bayesieve.cli.report.words import chance, counted, joined
from bayesieve.samplers.sums.screen import SCREENED_CUTS

MOST_SPOKEN = 5


def leading_terms(answers: Answers) -> Iterator[str]:
    """A paragraph on the terms that are more likely than not, if the fit has terms."""
    if (terms := answers.terms) is None or answers.interactions is None:
        return
    likely = terms[terms["probability"] >= LIKELY].drop_duplicates("term")
    if likely.empty:
        yield "No one term is more likely than not: the data leave the rules, or their thresholds, open."
        return
    said = []
    for row in likely.head(MOST_SPOKEN).to_dict("records"):
        way = ", positive" * (row["low"] > 0) + ", negative" * (row["high"] < 0)
        way *= bool(answers.about.rising)
        said.append(f"{answers.names.spoken(row['term'])} ({chance(row['probability'])}{way})")
    text = f"{counted(len(likely), 'term')} {'is' if len(likely) == 1 else 'are'} more likely than not"
    text += f"{', led by' * (len(likely) > MOST_SPOKEN)}: {'; '.join(said)}."
    if answers.about.rising:
        text += f" A positive effect points to {answers.about.rising}."
    text += " XOR means that an odd number of its parts hold." * (" XOR " in text)
    pairs = answers.interactions[answers.interactions["probability"] >= LIKELY]
    if pairs.empty:
        yield f"{text} No pair of variables is likely to interact."
    elif all(len(each) == 1 for each in likely["variables"]):  # else the terms have said so
        named = (f"{answers.names(row.first)} with {answers.names(row.second)}" for row in pairs.itertuples())
        yield f"{text} Interactions are likely too, in a form that the data leave open: {joined(named)}."
    else:
        yield text


def screened(order: int) -> str:
    """How far the search for terms was exhaustive."""
    return (
        f"Every AND, OR and XOR of up to {counted(order, 'variable')} was tried "
        "in turn, a numeric variable at "
        f"up to {SCREENED_CUTS} thresholds. Other thresholds, any longer terms and their sums were left to a "
        "guided search, which can miss a term whose parts show nothing alone."
    )
