"""The finding of a fit that selects variables for an outcome."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from bayesieve.cli.report.answers import LIKELY, SURE, Answers
from bayesieve.cli.report.evidence import HINT, STRONG, Finding, odds_ratio, strength, undecided
from bayesieve.cli.report.terms import leading_terms, screened
from bayesieve.cli.report.words import chance, counted, joined
from bayesieve.diagnostics.plots.data import column_of, typical_step
from bayesieve.workflows.evidence.bayes_factor import exceeds

ALIKE = 0.9  # the correlation from which the members of a set are called interchangeable
LONGEST_HEADLINE_NAMES = 70
LONGEST_SPOKEN_RULE = 160
MOST_SPOKEN = 3  # rules, sets or leading variables
CONSTANT_RULES = {"True", "False"}


class Variables:
    """The variables that were neither forced in nor ruled out, and what the data say of them."""

    def __init__(self, answers: Answers) -> None:
        assert answers.inclusion is not None
        self.answers, self.names, self.outcome = answers, answers.names, answers.outcome
        table = answers.inclusion[answers.inclusion["prior"] != 0].drop(answers.forced)
        self.candidates = table["probability"]
        by_prior = odds_ratio(answers, table) < HINT
        self.sure = table.index[(self.candidates >= SURE) & ~by_prior].tolist()
        self.risen = (self.candidates >= LIKELY) & (odds_ratio(answers, table) >= STRONG)
        named = {*table.index[self.candidates >= SURE]}
        sets = answers.credible_sets.to_dict("records")
        self.groups = [each for each in sets if not named & set(each["variables"])]
        self.sizes = answers.fit.indicators.sum(axis=2, dtype=np.int32).ravel() - len(answers.forced)
        self.searched = counted(len(self.candidates), "candidate variable")
        prior = answers.fit.record.prior
        self.largest = min(len(self.candidates), np.inf if prior is None else len(prior.log_size) - 1)

    @property
    def reach(self) -> int:
        """Every set of up to so many candidates was scored."""
        verdict = self.answers.verdict
        return int(self.largest if verdict.exact else min(verdict.exhaustive_order or 0, self.largest))

    def finding(self) -> Finding:
        evidence, singled_out = strength(self.answers), bool(self.sure or self.groups)
        if not self.largest:
            found = Finding("nothing", "The settings left no variable to choose.", [])
        elif evidence == "strong" or (self.sure and self.answers.bayes_factor is None):
            found = self._clear() if singled_out else self._many()
        elif evidence == "unknown" and not (self.sure and self.answers.verdict):
            found = undecided(self.answers, f"anything predicts {self.outcome}")
        else:
            found = self._hint() if evidence == "hint" or self.sure or self._has_lead() else self._nothing()
        if (
            found.has_signal
            and (split := self.answers.stand_ins)
            and len(split.explained) > len(split.standing)
        ):
            found = self._no_rule(*split)
        if found.kind in ("clear", "many") and (parts := self.answers.parts):
            shares = joined(f"{chance(part.share)} from {part.name}" for part in parts)
            found.paragraphs.append(f"The signal comes {shares}.")
        if related := self.answers.related:
            found.paragraphs.append(
                f"Every model allowed for {joined(related)}. The finding is about what the variables add."
            )
        if given := self.answers.given:
            found.paragraphs.append(
                f"{self.names.joined(given)} {'was' if len(given) == 1 else 'were'} put in every model by "
                "your choice, which is no evidence. The finding is about what the other variables add."
            )
        return found

    def _has_lead(self) -> bool:
        """One variable's evidence is diluted in the Bayes factor by all the others."""
        factor = self.answers.bayes_factor
        return factor is not None and factor.log > 0 and factor.bound >= 0 and bool(self.risen.any())

    def _nothing(self) -> Finding:
        about, nothing = (
            self.answers.about,
            f"nothing{' more' * bool(self.answers.given or self.answers.related)}",
        )
        headline = f"The data show {nothing} that predicts {self.outcome}"
        if self.reach and self.answers.terms is not None:
            headline += f", in rules of up to {counted(self.reach, 'variable')}"
            scope = f"There were {self.searched}. {screened(self.reach)}"
        elif self.reach == len(self.candidates):
            scope = f"Every set of the {self.searched} was weighed."
        elif self.reach:
            headline += f", in sets of up to {counted(self.reach, 'variable')}"
            scope = (
                f"Of the {self.searched}, every set of up to {self.reach} was weighed. Larger sets were "
                f"{'only sampled' if self.reach < self.largest else 'not allowed'}, so one may be missed."
            )
        else:
            headline = f"The search found {nothing} that predicts {self.outcome}"
            scope = f"Sets of the {self.searched} were sampled, not all tried, so one may be missed."
        if self.answers.has_background and not self._has_background():
            scope += " There is no clear evidence of many small effects either."
        paragraphs = [
            f"{scope} {about.blind_spot} Don't read much into the order of the variables below.",
            f"This doesn't prove that there is no effect: {counted(about.count, about.unit)} can hide a "
            "weak one. More of them, or fewer candidates chosen beforehand, would give a sharper answer.",
        ]
        return Finding("nothing", f"{headline}.", paragraphs)

    def _has_background(self) -> bool:
        """Whether there is evidence of many small effects."""
        return self.answers.bayes_factor is not None and exceeds(self.answers.bayes_factor.many, HINT)

    def _is_only_background(self) -> bool:
        if (factor := self.answers.bayes_factor) is None or factor.few is None or self.sure or self.groups:
            return False
        has_lead = exceeds(factor.few, 1.0 if self.risen.any() else HINT)
        return self._has_background() and not has_lead

    def _hint(self) -> Finding:
        if strength(self.answers) == "unknown":
            text = (
                f"{self._leaders()} But the Bayes factor is too loosely known to show that the evidence is "
                "strong, though it may be. A longer run may settle that."
            )
            return Finding(
                "hint", f"The data at least hint at something that predicts {self.outcome}.", [text]
            )
        if self._is_only_background():
            text = (
                f"The evidence for a signal among the {self.searched} falls "
                "short of strong, and none of them "
                "clearly stands out. Take this as a lead to test on new samples."
            )
            headline = f"The data only hint at many small effects on {self.outcome}."
            return Finding("hint", headline, [text], only_background=True)
        paragraphs = [
            f"The evidence for a signal among the {self.searched} falls short of strong. {self._leaders()} "
            "Take this as a lead to test on new samples."
        ]
        return Finding("hint", f"The data only hint at something that predicts {self.outcome}.", paragraphs)

    def _no_rule(self, explained: list, standing: list) -> Finding:
        paragraphs = [
            f"The likeliest truth table uses {self.names.joined(explained)}. But small effects of all the "
            "variables at once explain about as much, as they do when the outcome follows families, ancestry "
            "or a batch. So no rule is given.",
            "A truth table has no such background, so the probabilities below overstate the evidence for "
            "each variable. A sum of rules has one: use bayesieve rules, or bs.rule_sum_model.",
        ]
        headline = (
            f"A background of many small effects explains {self.outcome} about as well as the best rule."
        )
        if standing:
            headline = (
                f"A background of many small effects explains most of the best rule for {self.outcome}."
            )
            paragraphs[0] += f" The table also uses {self.names.joined(standing)}, which may stand out."
        return Finding("many", headline, paragraphs, only_background=True)

    def _spread(self) -> Finding:
        paragraphs = [
            f"There is strong evidence of a signal among the {self.searched}, and it is spread over many of "
            "them. That is how a trait of many genes looks, but also one that "
            "follows families, ancestry or a "
            "batch.",
            f"{self._leaders()} A probability here is that of standing out from "
            "the rest, so a low one doesn't "
            "mean that a variable is unrelated.",
        ]
        headline = f"Many small effects predict {self.outcome}, and no variable clearly stands out."
        return Finding("many", headline, paragraphs, only_background=True)

    def _many(self) -> Finding:
        if self._is_only_background():
            return self._spread()
        headline = f"Something predicts {self.outcome}, but the data can't single out which variables."
        if (best := self.candidates.iloc[0]) >= LIKELY:
            name = self.names(self.candidates.index[0])
            headline = f"{name} is the likeliest predictor of {self.outcome}, at {chance(best)}."
        size = max(1, round(self.sizes.mean()))
        held = f"The model holds about {size} at a time, but the data make no one of them sure."
        if (factor := self.answers.bayes_factor) and factor.kind == "either":
            held = "The data don't tell whether a few of them carry it, or many small effects."
        paragraphs = [
            f"There is strong evidence of a signal among the {self.searched}. {held}",
            f"{self._leaders()} A low probability here doesn't mean that a variable is unrelated: "
            f"others may stand in for it. {self._alone(self.candidates.index[:MOST_SPOKEN])}",
        ]
        if (groups := self.answers.loose_groups) and groups[0]["probability"] > best:
            names, share = groups[0]["variables"], chance(groups[0]["probability"])
            paragraphs.append(
                f"A group stands out more: one of {counted(len(names), 'correlated variable')}, led by "
                f"{self.names(names[0])}, is in with a probability of {share}. See Looser groups."
            )
        return Finding("many", headline, [*paragraphs, *leading_terms(self.answers)])

    def _clear(self) -> Finding:
        sentences = []
        if sure := self.sure:
            least = chance(self.candidates.loc[sure].min())
            each = f"is needed, with a probability of {least}"
            if len(sure) > 1:
                each = f"are needed, each with a probability of {least}{' or more' * ('over' not in least)}"
            among = f"Of the {self.searched}, " if len(self.candidates) > 1 else ""
            sentences.append(f"{among}{self.names.joined(sure, most=12)} {each}.")
        sentences += [
            f"One of {self.names.joined(group['variables'])} is needed ({chance(group['probability'])})."
            for group in self.groups[:MOST_SPOKEN]
        ]
        if (more := len(self.groups) - MOST_SPOKEN) > 0:
            sentences.append(f"The same holds for {counted(more, 'more set')}, under Credible sets.")
        if self.groups:
            sentences.append(
                "The members of a set stand in for each other: all may go with the outcome, but one is "
                "enough, and the data don't say which."
            )
        sentences.append(self._remainder())
        if self._has_background():
            sentences.append("There is evidence of many small effects too, and these stand out from those.")
        paragraphs = [" ".join(sentences), *self._rules(), *self._directions()]
        return Finding("clear" if sure else "many", self._clear_headline(), paragraphs)

    def _clear_headline(self) -> str:
        parts = [*map(self.names, self.sure)]
        for group in self.groups:
            alike = "interchangeable" if group["least_correlation"] >= ALIKE else "correlated"
            parts.append(f"{'one' if parts else 'One'} of {group['size']} {alike} variables")
            if len(self.groups) == 1 and not self.sure:  # "one of" alone would read as "only one of"
                parts = [
                    f"A set of {group['size']} {alike} variables, led by {self.names(group['variables'][0])},"
                ]
        is_part = self._holds_more() or self._has_background()
        if len(parts) == 1:
            return f"{parts[0]} {'helps to predict' if is_part else 'predicts'} {self.outcome}."
        if len(self.groups) > 1 or len(parts) > 6 or len("".join(parts)) > LONGEST_HEADLINE_NAMES:
            parts = [counted(len(parts), "separate signal" if self.groups else "variable")]
        return f"{joined(parts)} {'help to' if is_part else 'together'} predict {self.outcome}."

    def _holds_more(self) -> bool:
        return bool(np.mean(self.sizes > len(self.sure) + len(self.groups)) >= SURE)

    def _remainder(self) -> str:
        """What the data say of all other variables."""
        named = [*self.sure, *(name for group in self.groups for name in group["variables"])]
        others = self.candidates.drop(named, errors="ignore")
        if others.empty:
            return ""
        best = f"{self.names(others.index[0])} ({chance(others.iloc[0])})"
        if self._holds_more():
            return f"The model probably holds more variables; the likeliest is {best}."
        if others.iloc[0] >= LIKELY:
            return f"{best} may be needed too."
        return f"No other candidate has a probability above {max(np.ceil(100 * others.iloc[0]), 1):.0f}%."

    def _rules(self) -> Iterator[str]:
        """The leading rule of each class, if it can be said in a sentence."""
        if self.answers.terms is not None:
            yield from leading_terms(self.answers)
            return
        if self.answers.rules is None or "outcome" not in self.answers.rules:
            return
        best = self.answers.rules.drop_duplicates("outcome")
        if set(best["rule"]) <= CONSTANT_RULES:
            yield (
                "The rates shift, but don't clearly cross one half, so there is no rule to give. The truth "
                "table has the rates."
            )
        spoken = [(row, self.names.spoken(row["rule"])) for row in best.to_dict("records")]
        said = [
            (row, text)
            for row, text in spoken
            if row["rule"] not in CONSTANT_RULES and len(text) <= LONGEST_SPOKEN_RULE
        ][:MOST_SPOKEN]
        if not said:
            return
        text = " ".join(
            f"By the leading rule, {self.outcome} {self.answers.about.ruled} {row['outcome']} when {rule}. "
            f"The probability that this holds in every state seen is {chance(row['probability'])}"
            f"{', so take it as a summary' * (row['probability'] < LIKELY)}."
            for row, rule in said
        )
        used = {part for rule in best["rule"] for kind, part in self.names.tokens(rule) if kind == "name"}
        if idle := [name for name in self.sure if self.names(name) not in used]:
            text += f" It leaves out {self.names.joined(idle)}, which can shift the rates all the same."
        if not any(sign in "".join(best["rule"]) for sign in ("<", ">", "=", " in [")):
            text += " A name alone stands for a value of 1."
        yield text + " XOR means one or the other, but not both." * (" XOR " in text)

    def _directions(self) -> Iterator[str]:
        """Which way each sure variable points, and the first of each set."""
        rising, table = self.answers.about.rising, self.answers.coefficients
        named = [*self.sure, *(group["variables"][0] for group in self.groups[:MOST_SPOKEN])]
        if table is None:
            return
        if not rising:
            yield self._alone(named[: 2 * MOST_SPOKEN])
            return
        effects = table[table["variable"].isin(named) & (table["role"] == "variable")]
        ways = [
            f"a {way} value of {joined(map(self.answers.term, effects['variable'][clear]), 'or')}"
            for way, clear in (("higher", effects["low"] > 0), ("lower", effects["high"] < 0))
            if clear.any()
        ]
        if ways:
            text = f"All else being equal, {', or '.join(ways)}{',' * (len(ways) > 1)}"
            yield f"{text} points to {rising}. {self._ratios(effects)}"

    def _ratios(self, effects: pd.DataFrame) -> str:
        if not (ratio := self.answers.fit.family.only_outcome.ratio_name()):
            return ""
        parts = []
        for row in effects.head(MOST_SPOKEN).to_dict("records"):
            values, name = column_of(self.answers.inputs, row["variable"]), self.answers.term(row["variable"])
            mean, low, high = np.exp(typical_step(values) * np.array([row["mean"], row["low"], row["high"]]))
            step = (
                "between the two values" if pd.Series(values).nunique() == 2 else "for one standard deviation"
            )
            parts.append(f"{mean:.3g} ({low:.3g} to {high:.3g}) {step} of {name}")
        return f"The {ratio.replace('_', ' ')}, with its 95% interval, is {joined(parts)}."

    def _alone(self, names: Iterable[Any]) -> str:
        """How some variables go with the outcome, with no model."""
        if (directions := self.answers.directions) is None:
            return ""
        by_way = directions.loc[list(names)].dropna().groupby("direction", sort=False).groups
        said = [f"{joined(map(self.answers.term, own))} ({way})" for way, own in by_way.items()]
        return f"Taken one at a time: {'; '.join(said)}." * bool(said)

    def _leaders(self) -> str:
        top = self.candidates.head(MOST_SPOKEN)
        listed = joined(f"{self.names(name)} ({chance(share)})" for name, share in top.items())
        return f"The likeliest {'is' if len(top) == 1 else 'are'} {listed}."
