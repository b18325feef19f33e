"""What a fit found, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesieve.cli.report.answers import LIKELY, STRONG, SURE, Answers
from bayesieve.cli.report.words import chance, counted, joined

# The least Bayes factor, for "something matters" over "nothing does", that is worth a mention
HINT = 3.0
MANY = 20
LONGEST_HEADLINE_NAMES = 70
LONGEST_SPOKEN_RULE = 160
MOST_SPOKEN_RULES = 3


@dataclass(frozen=True)
class Finding:
    """``kind`` is "clear", "many" (a signal that no few variables own), "hint" or "nothing"."""

    kind: str
    headline: str
    paragraphs: list[str]


def finding(answers: Answers) -> Finding:
    """The words that the report begins with."""
    found = _of_network(answers) if answers.is_network else _of_outcome(answers)
    if answers.verdict:
        return found
    return Finding(found.kind, f"Provisional: {found.headline}", found.paragraphs)


def _of_outcome(answers: Answers) -> Finding:
    if answers.evidence < STRONG:
        found = _nothing(answers) if answers.evidence < HINT else _hint(answers)
    else:
        found = _clear(answers) if answers.sure or answers.groups else _many(answers)
    if given := [*answers.family.covariates.names, *answers.forced]:
        was = "was" if len(given) == 1 else "were"
        found.paragraphs.append(
            f"{answers.names.joined(given)} {was} put in every model by your choice, which is no evidence. "
            "The finding is about what the other variables add."
        )
    return found


def _nothing(answers: Answers) -> Finding:
    if answers.candidates.empty or not answers.largest_size:
        return Finding("nothing", "The settings left no variable to choose.", [])
    more = " more" if answers.forced or answers.family.covariates.names else ""
    return Finding(
        "nothing",
        f"The data show nothing{more} that predicts {answers.target}.",
        [
            f"Among {_searched(answers)}, no variable or combination does clearly better than chance. "
            f"Any order among them below is what noise would give too.",
            f"This doesn't prove that there is no effect: {counted(answers.samples, 'sample')} can hide a "
            "weak one. More samples, or fewer candidates chosen beforehand, would give a sharper answer.",
        ],
    )


def _hint(answers: Answers) -> Finding:
    return Finding(
        "hint",
        f"The data only hint at something that predicts {answers.target}.",
        [
            f"The data are about {answers.evidence:.0f} times as likely if some of the {_searched(answers)} "
            "matter as if none does. Chance alone gives that now and then.",
            f"{_leaders(answers)} Take this as a lead to test on new samples.",
        ],
    )


def _many(answers: Answers) -> Finding:
    many = "Many" if len(answers.candidates) >= MANY else "Several"
    headline = f"{many} variables would each do: the data predict {answers.target}, but can't single one out."
    if answers.candidates.iloc[0] >= LIKELY:
        best = answers.names(answers.candidates.index[0])
        headline = f"{best} is the likeliest predictor of {answers.target}, but others would do too."
    return Finding(
        "many",
        headline,
        [
            f"There is strong evidence of a real signal among the {_searched(answers)}. "
            f"It takes about {max(1, round(answers.free_sizes.mean()))} at a time, but different "
            "choices fit about equally well, so they share the probability.",
            f"{_leaders(answers)} A low probability here doesn't mean that a variable is unrelated: "
            "others can stand in for it.",
        ],
    )


def _clear(answers: Answers) -> Finding:
    sure, groups, names = answers.sure, answers.groups, answers.names
    paragraphs = []
    if sure:
        least = chance(answers.inclusion["probability"].loc[sure].min())
        each = f"is needed, with a probability of {least}"
        if len(sure) > 1:
            each = f"are needed, each with a probability of {least}{'' if 'over' in least else ' or more'}"
        among = f"Of the {_searched(answers)}, " if len(answers.candidates) > 1 else ""
        paragraphs.append(f"{among}{names.joined(sure, most=12)} {each}.")
    paragraphs += [
        f"At least one of {names.joined(group['variables'])} is needed ({chance(group['probability'])}). "
        "They are so alike in these samples that any of them would do."
        for group in groups[:3]
    ]
    if len(groups) > 3:
        paragraphs.append(f"The same holds for {counted(len(groups) - 3, 'more group')}, listed below.")
    how = _rules if answers.kind == "boolean" else _directions
    paragraphs = [" ".join([*paragraphs, _remainder(answers)]), *how(answers)]
    return Finding("clear" if sure else "many", _clear_headline(answers), paragraphs)


def _clear_headline(answers: Answers) -> str:
    sure, groups, target = answers.sure, answers.groups, answers.target
    if not sure:
        return f"Several interchangeable variables would each do to predict {target}."
    parts = [*map(answers.names, sure)]
    parts += [f"one of {len(group['variables'])} interchangeable variables" for group in groups[:1]]
    if len(groups) > 1 or len(parts) > 6 or len("".join(parts)) > LONGEST_HEADLINE_NAMES:
        parts = [counted(len(sure) + len(groups), "variable")]
    if len(sure) + len(groups) == 1:
        return f"{parts[0]} {'helps to predict' if _needs_more(answers) else 'predicts'} {target}."
    return f"{joined(parts)} {'help to' if _needs_more(answers) else 'together'} predict {target}."


def _needs_more(answers: Answers) -> bool:
    return bool(np.mean(answers.free_sizes > len(answers.sure) + len(answers.groups)) >= SURE)


def _remainder(answers: Answers) -> str:
    """What the data say of all other variables."""
    named = [*answers.sure, *(name for group in answers.groups for name in group["variables"])]
    others = answers.candidates.drop(named, errors="ignore")
    if others.empty:
        return ""
    best = f"{answers.names(others.index[0])} ({chance(others.iloc[0])})"
    if _needs_more(answers):
        return f"More are probably needed, but the data can't say which; the likeliest is {best}."
    if others.iloc[0] >= LIKELY:
        return f"{best} may be needed too."
    return f"No other variable has a probability above {max(np.ceil(100 * others.iloc[0]), 1):.0f}%."


def _rules(answers: Answers) -> Iterator[str]:
    """The likeliest rule of each class, if it can be said in a sentence."""
    best, said = answers.rules.drop_duplicates("outcome"), []
    for row in best.head(MOST_SPOKEN_RULES).itertuples():
        rule = answers.names.spoken(row.rule)
        if row.rule not in ("True", "False") and len(rule) <= LONGEST_SPOKEN_RULE:
            said.append(f"{row.outcome} when {rule}")
    if set(best["rule"]) <= {"True", "False"}:
        yield (
            "The chances shift, but the likeliest class stays the same, so there is no rule to give. "
            "The truth table has the rates."
        )
    if not said:
        return
    text = f"The likeliest rule is that {answers.target} is usually {'; and '.join(said)}."
    if len(best) == 1:
        accuracy, probability = best.iloc[0][["accuracy", "probability"]]
        text += (
            f" It is right for {accuracy:.0%} of these samples, and the probability of exactly this rule is "
            f"{chance(probability)}."
        )
    used = {text for rule in best["rule"] for kind, text in answers.names.tokens(rule) if kind == "name"}
    if idle := [name for name in answers.sure if answers.names(name) not in used]:
        text += f" It leaves out {answers.names.joined(idle)}, which can shift the chances but not tip them."
    if best["probability"].min() < LIKELY:
        text += " Other rules fit nearly as well."
    if not any(sign in "".join(best["rule"]) for sign in ("<", ">", "=", " in [")):
        text += " A name alone stands for a value of 1."
    yield text + " XOR means one or the other, but not both." * (" XOR " in text)


def _directions(answers: Answers) -> Iterator[str]:
    """Which way each sure variable points, where there are two classes."""
    if len(classes := answers.family.predicted) > 2:
        return
    numeric = [name for name in answers.sure if name not in answers.family.X.categories]
    effects = answers.coefficients[answers.coefficients["variable"].isin(numeric)]
    ways = [
        f"a {way} value of {answers.names.joined(effects['variable'][clear], 'or')}"
        for way, clear in (("higher", effects["low"] > 0), ("lower", effects["high"] < 0))
        if clear.any()
    ]
    if ways:
        yield f"All else being equal, {' or '.join(ways)} points to {answers.target} being {classes[1]}."


def _searched(answers: Answers) -> str:
    return counted(len(answers.candidates), "candidate variable")


def _leaders(answers: Answers) -> str:
    top = answers.candidates.head(3)
    listed = joined(f"{answers.names(name)} ({chance(share)})" for name, share in top.items())
    return f"The likeliest {'is' if len(top) == 1 else 'are'} {listed}."


def _of_network(answers: Answers) -> Finding:
    links, nodes = answers.links, counted(len(answers.fit.names), "variable")
    if answers.network_evidence < HINT:
        paragraphs = [
            "No variable predicts another clearly better than chance. Among so many pairs, noise alone "
            "makes some edges look as probable as those below.",
            f"This doesn't prove that there are no links: {counted(answers.samples, answers.unit)} can hide "
            "weak ones.",
        ]
        return Finding("nothing", f"The data show no links among the {nodes}.", paragraphs)
    top = joined(f"{_link(answers, link)} ({chance(link.probability)})" for link in links[:3].itertuples())
    if answers.network_evidence < STRONG:
        lead = f"The likeliest: {top}. Among so many pairs, chance gives such leads now and then."
        return Finding("hint", f"The data only hint at links among the {nodes}.", [lead, _arrows(answers)])
    sure, notes = links[links["probability"] >= SURE], [_arrows(answers), *_unattributed(answers)]
    if sure.empty:
        headline = "Many networks would each do: the variables are linked, but the data can't say how."
        return Finding("many", headline, [f"No single link is clear. The likeliest: {top}.", *notes])
    listed = joined((_link(answers, link) for link in sure.itertuples()), most=10)
    lead = f"Found with a probability of at least {SURE:.0%}: {listed}."
    if more := int((links["probability"] >= LIKELY).sum()) - len(sure):
        lead += f" Another {'is' if more == 1 else f'{more:,} are'} more likely than not."
    return Finding(
        "clear", f"The data show {counted(len(sure), 'clear link')} among the {nodes}.", [lead, *notes]
    )


def _link(answers: Answers, link: Any) -> str:
    return f"{answers.names(link.source)} {'→' if link.directed else '—'} {answers.names(link.target)}"


def _arrows(answers: Answers) -> str:
    if answers.family.lagged:
        return "An arrow means that the first variable helps to predict the second one time step later."
    return (
        "A link means that one variable helps to predict the other. Samples without an order in time "
        "often can't tell its direction, so it has an arrow only where that is clear too."
    )


def _unattributed(answers: Answers) -> Iterator[str]:
    if nodes := answers.unattributed:
        yield f"For {answers.names.joined(nodes)}, the data point to an influence, but don't settle whose."
