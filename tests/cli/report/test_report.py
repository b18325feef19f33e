import base64
import json
import os
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser
from itertools import pairwise
from types import SimpleNamespace
from xml.etree import ElementTree

import fits
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesieve as bs
from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.evidence import stated_factor
from bayesieve.cli.report.finding import finding as finding_of
from bayesieve.cli.report.page import Origin, render
from bayesieve.cli.report.trust import held_out, trust
from bayesieve.cli.report.words import Names, percent
from bayesieve.diagnostics.answers.scores import worse_scores
from bayesieve.diagnostics.convergence.check import Verdict
from bayesieve.formulas.formula import quote
from bayesieve.models.regression.arguments import regression_rows
from bayesieve.workflows.evidence.bayes_factor import BayesFactor

AWKWARD = ["<script>", 'a"b', "$x$", "TGF-β", "=1+1"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Page(HTMLParser):
    """A report's tags, and the text of each of its parts."""

    def __init__(self, path):
        super().__init__()
        self.path, self.tags, self.parts, self._part = path, [], {"head": ""}, "head"
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self._part = dict(attrs).get("id", self._part)
        if tag in ("td", "dt", "dd"):
            self.handle_data(" ")

    def handle_data(self, data):
        self.parts[self._part] = re.sub(r"\s+", " ", self.parts.get(self._part, "") + data)

    @property
    def plotted(self):
        """The texts in its plots."""
        images = [base64.b64decode(attrs["src"].split(",")[1]) for tag, attrs in self.tags if tag == "img"]
        return [text.strip() for image in images for text in ElementTree.fromstring(image).itertext()]


def fit(model, **settings):
    return bs.sample(model, random_seed=1, **settings)


def finding(trace, target=None):
    return finding_of(Answers(trace, target))


def bits(rows, names, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).integers(2, size=(rows, len(names))), columns=names)


def planted(rows=120):
    X = bits(rows, [*AWKWARD, *"abc"])
    return X, (X["<script>"] & (X['a"b'] ^ X["$x$"])).map({0: "<b>off", 1: "on & <i>"})


def circuit():
    """Each of the first three genes copies the one before it."""
    states = bits(80, AWKWARD)
    for source, target in pairwise(AWKWARD[:3]):
        states[target] = states[source].shift(fill_value=0)
    return states


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def write(trace, target=None, symbols=None, validation=None, **origin):
        path = tmp_path_factory.mktemp("report") / "report.html"
        path.write_text(render(Answers(trace, target, symbols or {}, validation), Origin(**origin)), "utf-8")
        return Page(path)

    return write


@pytest.fixture(scope="module")
def pages(report):
    X, y = planted()
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=X.shape), columns=X.columns)
    boolean = fit(bs.boolean_model(X, y))
    wide = bits(100, [*AWKWARD, *(f"gene{number}" for number in range(9995))])
    wide = wide.rename(columns={"gene0": "long" * 40}) + rng.normal(0, 0.01, wide.shape)
    times = rng.exponential(np.exp(-numbers["<script>"] + X['a"b'] * 2))
    mixed = numbers.assign(**{'a"b': X['a"b'].map({0: "$no{", 1: "_yes"})})
    survival = fit(bs.regression_model(mixed, np.minimum(times, 9), event=times < 9), precision=0.05)
    details = {
        "target": "</title><script>",
        "source": "<u>.csv",
        "reading": "Read <s>.",
        "command": "b '<q>'",
    }
    return {
        "boolean": report(boolean, validation=bs.cross_validate(boolean, random_seed=1), **details),
        "probit": report(fit(bs.probit_model(numbers, numbers["<script>"] > numbers["TGF-β"])), **details),
        "network": report(fit(bs.network_model(circuit(), np.zeros(80))), **details),
        "wide": report(fit(bs.boolean_model(wide, (wide.iloc[:, [0, 5]] > 0.5).all(axis=1))), **details),
        "survival": report(
            survival, validation=bs.cross_validate(survival, folds=2, precision=0.2, random_seed=1), **details
        ),
        "noise": report(fit(bs.boolean_model(X, rng.integers(2, size=len(X))))),
    }


def test_the_finding_comes_first_and_states_the_rule(pages):
    parts = pages["boolean"].parts
    assert list(parts)[:4] == ["head", "finding", "trust", "inclusion"]
    assert '<script>, a"b and $x$ together predict “</title><script>”.' in parts["finding"]
    assert 'is usually on & <i> when <script> AND (a"b XOR $x$)' in parts["finding"]
    assert "Yes" in parts["trust"]


def test_the_truth_table_has_the_counts_of_the_data(pages):
    X, y = planted()
    for _, cell in y.groupby([X[name] for name in AWKWARD[:3]]):
        assert f"{(cell != '<b>off').sum()} of {len(cell)}" in pages["boolean"].parts["truth-table"]


def test_held_out_accuracy_stands_beside_the_baseline(pages):
    commonest = planted()[1].value_counts(normalize=True).max()
    parts = pages["boolean"].parts
    low = 120 / (120 + stats.t.ppf(0.975, 119) ** 2)  # Wilson's bound if all 120 are right
    assert f"accuracy was 100.0% ({low:.1%} to 100.0%) against {commonest:.1%}" in parts["trust"]
    assert "It predicts better than a guess." in parts["trust"]
    assert f"100.0% {low:.1%} to 100.0% {commonest:.1%}" in parts["validation"]


@pytest.mark.parametrize(
    ("gains", "status", "title"),
    [
        ({"accuracy": 0.045, "log_loss": 0.1}, "warn", "The test can't tell it from a guess."),
        ({"accuracy": 0.045, "log_loss": 0.3}, "good", "but its accuracy doesn't clearly."),
        ({"accuracy": 0.0, "log_loss": -0.3}, "warn", "It predicts worse than a guess."),
        ({"concordance": 0.3, "log_loss": 0.1}, "warn", "beats a guess, but its log loss doesn't clearly."),
        ({"rmse": 0.3, "log_loss": 0.3}, "good", "It predicts better than a guess."),
        ({"rmse": -0.3, "log_loss": 0.3}, "warn", "Its log loss beats a guess, but its RMSE is worse."),
        ({"accuracy": -0.3, "log_loss": 0.0}, "warn", "It predicts worse than a guess."),
        (
            {"accuracy": 0.3, "balanced_accuracy": -0.3, "log_loss": 0.3},
            "warn",
            "balanced accuracy is worse.",
        ),
        ({"rmse": -0.1, "log_loss": 0.3}, "note", "but its RMSE doesn't clearly."),
        ({"log_loss": 0.3}, "good", "It predicts better than a guess."),
    ],
)
def test_a_held_out_claim_follows_from_the_gain_and_its_error(gains, status, title):
    rows = ["model", "baseline", "error", "gain", "gain_error"]
    scores = pd.DataFrame({name: [0.7, 0.6, 0.1, gain, 0.1] for name, gain in gains.items()}, rows)
    answers = Answers(
        fits.fit("boolean"), validation=SimpleNamespace(scores=scores, converged=True, independent=100)
    )
    check = held_out(answers, SimpleNamespace(kind="clear"))
    assert check.status == status and check.title.endswith(title)


def test_the_probit_says_which_way_each_variable_points(pages):
    parts = pages["probit"].parts
    assert "higher value of <script>" in parts["finding"]
    assert "lower value of TGF-β" in parts["finding"]
    assert "being True" in parts["coefficients"]
    assert "<script> >99% +" in parts["coefficients"]
    assert "TGF-β >99% -" in parts["coefficients"]


def test_the_network_lists_its_links_and_rules(pages):
    parts = pages["network"].parts
    assert "2 clear links" in parts["finding"]
    assert '<script> → a"b' in parts["finding"]
    assert 'a"b <script>' in parts["rules"]


def test_a_wide_table_gives_a_short_page_with_its_cuts_and_the_reach_of_the_search(pages):
    page = pages["wide"]
    assert page.path.stat().st_size < 300_000
    assert "exhaustive up to 2 at a time" in page.parts["trust"]
    assert 0.4 < float(re.search(r"<script> ([\d.]+)", page.parts["cuts"]).group(1)) < 0.6


@pytest.mark.parametrize(
    ("kind", "author"), [("boolean", "Mukherjee"), ("probit", "Zhou"), ("network", "Han")]
)
def test_the_methods_give_the_citation_seed_and_command(pages, kind, author):
    assert re.search(f"{author} et al.*Seed 1 .*Command b '<q>'", pages[kind].parts["methods"])


@pytest.mark.parametrize("kind", ["boolean", "probit", "network", "wide"])
def test_names_stay_text_and_nothing_is_loaded(pages, kind):
    page = pages[kind]
    assert not {tag for tag, _ in page.tags} & {"link", "a", "iframe", "s", "q"}
    assert [tag for tag, _ in page.tags].count("script") == (kind != "network")  # that of the table
    assert all(attrs["src"].startswith("data:") for _, attrs in page.tags if "src" in attrs)
    assert not re.search(r"url\(|@import", page.parts["head"])
    assert set(AWKWARD[:3] if kind != "wide" else AWKWARD[:1]) <= set(page.plotted)


def test_symbols_stand_beside_probes_and_control_characters_break_no_plot(report):
    X = bits(60, ["1007_s_at", "bell\x07", "日本"])
    page = report(fit(bs.boolean_model(X, 1 - X["1007_s_at"])), symbols={"1007_s_at": "DDR1"})
    assert "when NOT DDR1 (1007_s_at)" in page.parts["finding"]
    assert {"DDR1 (1007_s_at)", "bell", "日本"} <= set(page.plotted)


def test_noise_shows_nothing_and_gets_no_rule(pages):
    assert "The data show nothing" in pages["noise"].parts["finding"]
    assert not {"rules", "truth-table"} & set(pages["noise"].parts)


def test_noise_shows_nothing_under_the_published_prior_which_selects_it():
    X = bits(200, range(61))
    trace = fit(bs.papers.mukherjee2009(X.iloc[:, 1:], X[0]), precision=0.05)
    assert bs.inclusion(trace).probability.sum() > 2
    assert finding(trace).kind == "nothing"


def test_many_variables_that_would_each_do_are_not_nothing():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=60)
    trace = fit(
        bs.probit_model(0.6 * hidden[:, None] + rng.normal(size=(60, 200)), hidden > 0), precision=0.05
    )
    assert bs.inclusion(trace).probability.max() < 0.9
    assert finding(trace).kind == "many"


def test_copies_are_named_as_one_needed_group():
    X = bits(64, list("abc"))
    found = finding(fit(bs.boolean_model(X.assign(a2=X.a, na=1 - X.a), X.a & X.b)), target="y")
    assert found.headline == "b and one of 3 interchangeable variables together predict “y”."


@pytest.mark.parametrize("setting", ["forced", "covariates"])
def test_a_variable_that_the_user_put_in_is_no_finding(report, setting):
    X = bits(80, list("abcd"))
    text = report(fit(bs.boolean_model(X, X.a, **{setting: ["a"]}))).parts["finding"]
    assert "nothing more" in text
    assert "a was put in every model" in text


def test_an_unconverged_fit_is_called_provisional(report):
    with pytest.warns(bs.ConvergenceWarning):
        trace = fit(bs.probit_model(*planted()), max_seconds=1e-6, precision=0.005)
    parts = report(trace).parts
    assert "Provisional" in parts["finding"]
    assert "Not yet" in parts["trust"]
    assert "had not converged" in parts["methods"]


def test_a_network_of_noise_has_no_links_and_a_required_edge_is_no_finding():
    trace = fit(bs.network_model(bits(80, list("abcd")), np.zeros(80), required=[("a", "b")]))
    assert finding(trace).kind == "nothing"


def test_chance_edges_among_many_nodes_are_no_finding_but_one_real_edge_is():
    X = bits(60, range(50))
    noise, planted = (
        fit(bs.network_model(data, np.zeros(60), max_parents=2))
        for data in (X, pd.concat([X, X[0].shift(fill_value=0).rename(50)], axis=1))
    )
    assert bs.edges(noise).query("source != target").probability.max() > 0.5
    assert finding(noise).kind in ("nothing", "hint")
    assert "0 → 50" in finding(planted).paragraphs[0]
    assert finding(planted).kind == "clear"


def test_a_dense_network_is_linked_by_the_librarys_bayes_factor(report):
    rng = np.random.default_rng(1)
    trace = bs.infer_network(
        rng.normal(size=(60, 1)) + 0.42 * rng.normal(size=(60, 6)), cuts=1, random_seed=1, precision=0.05
    )
    assert finding(trace).kind in ("many", "clear")
    assert f"(log {bs.bayes_factor(trace).log:.2f} ±" in report(trace).parts["finding"]


@pytest.mark.parametrize("self_loops", ["free", True])
def test_self_loops_alone_are_no_links(self_loops):
    wandering = (np.random.default_rng(0).random((200, 4)) < 0.15).cumsum(axis=0) % 2
    trace = fit(bs.network_model(wandering, np.zeros(200), self_loops=self_loops))
    assert bs.edges(trace).query("source == target").probability.min() > 0.99
    assert finding(trace).kind in ("nothing", "hint")


@pytest.mark.parametrize(
    ("verdict", "headline"),
    [
        ({"exhaustive_order": 2}, "The data show nothing that predicts “y”, in sets of up to 2 variables."),
        ({}, "The search found nothing that predicts “y”."),
        ({"exhaustive_order": 2, "problems": ("Cut short.",)}, "Provisional: The search stopped before"),
    ],
)
def test_nothing_is_said_only_of_what_was_searched(verdict, headline):
    X = bits(100, range(9))
    answers = Answers(fit(bs.boolean_model(X.iloc[:, 1:], X[0])), "y")
    answers.verdict = Verdict(**verdict)
    assert finding_of(answers).headline.startswith(headline)
    assert stated_factor(answers).startswith("There is no") == ("problems" in verdict)


def test_a_fit_without_a_bayes_factor_says_why_and_never_that_nothing_matters(tmp_path):
    X = bits(60, range(5))
    with bs.boolean_model(X.iloc[:, 1:], X[0]) as model:
        pm.Potential("belief", -0.5 * model["gamma"][0] * model["gamma"][1])
    trace, path = fit(model), tmp_path / "report.html"
    bs.write_report(trace, path)
    assert re.search("doesn't settle whether.*There is no Bayes factor", Page(path).parts["finding"])
    bs.write_report(trace, path, model=model)
    assert re.search("show nothing.*Bayes factor 0", Page(path).parts["finding"])


def test_one_call_reports_on_a_likelihood_that_the_report_never_heard_of(tmp_path):
    X = bits(80, list("abcd"))
    counts = np.random.default_rng(0).poisson(2 + 6 * X.a)
    bs.write_report(fit(fits.poisson_model(X, counts)), tmp_path / "report.html", target="reads")
    parts = Page(tmp_path / "report.html").parts
    assert "a predicts “reads”." in parts["finding"]
    assert f"“reads” averages over {counts.mean():.3g} when a." in parts["finding"]
    assert "PoissonCells" in parts["methods"] and "%" not in parts["truth-table"].partition("95%")[2]


def test_a_link_without_time_has_no_direction():
    X = bits(60, list("ac"))
    assert re.search("a — b|b — a", finding(fit(bs.network_model(X.assign(b=X.a)))).paragraphs[0])


@given(st.text(min_size=1), st.text())
def test_no_name_or_label_is_taken_for_an_operator(name, label):
    tokens = Names({}).tokens(f"~{quote(name)} & (x == {label!r})")
    assert [text for kind, text in tokens if kind == "gate"] == ["NOT ", "AND"]
    assert [text for kind, text in tokens if kind == "name"] == [name, "x"]


def test_a_spoken_rule_can_be_read_in_one_way_only():
    assert Names({}).spoken("~a & (b <= 0.123456)") == "(NOT a) AND (b ≤ 0.123456)"


def test_a_probability_is_never_rounded_to_certainty():
    assert [percent(share) for share in (0, 0.005, 0.5, 0.995, 1)] == ["<1%", "<1%", "50%", ">99%", ">99%"]


MEASURE = """<pre></pre>{frames}<script>
function used(page) {{
  const search = page.querySelector("#lookup input");
  if (!search) return null;
  const shown = () => [...page.querySelectorAll("#lookup tbody tr:not([hidden])")].map(row => row.cells);
  const sort = page.querySelectorAll("#lookup button")[1];
  sort.click();
  sort.click();
  const rising = shown().map(cells => Number(cells[1].dataset.value));
  search.value = "<SCR";
  search.dispatchEvent(new Event("input"));
  return {{rising, found: shown().map(cells => cells[0].textContent)}};
}}
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(frame => {{
    const page = frame.contentDocument;
    return {{
      name: frame.name,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      drawn: [...page.images].map(image => image.naturalWidth > 0),
      scripts: page.scripts.length,
      table: used(page),
      loaded: frame.contentWindow.performance.getEntriesByType("resource").length,
      font: getComputedStyle(page.querySelector("h1")).fontFamily,
    }};
  }}));
</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_every_page_draws_and_fits_a_phone_and_a_desktop_in_chromium(pages, tmp_path):
    frames = [
        f'<iframe name="{kind} {width}" width="{width}" src="{page.path.as_uri()}"></iframe>'
        for kind, page in pages.items()
        for width in (360, 1280)
    ]
    (harness := tmp_path / "frames.html").write_text(MEASURE.format(frames="".join(frames)))
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    ) + " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", harness.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    measured = json.loads(unescape(re.search("<pre>(.*?)</pre>", dom).group(1)))
    assert len(measured) == len(frames)
    for page in measured:
        has_table = not page["name"].startswith("network")
        assert (page["overflow"], page["scripts"], page["loaded"]) == (0, has_table, 0), page
        if has_table:
            assert page["table"]["found"] == ["<script>"], page
            assert page["table"]["rising"] == sorted(page["table"]["rising"]), page
        assert page["drawn"] and all(page["drawn"]), page
        assert "serif" in page["font"], page


def test_a_variable_that_shifts_the_rate_without_tipping_it_is_explained():
    X, rng = bits(1500, ["a", "b", "c"]), np.random.default_rng(1)
    tipped, shifted = (
        " ".join(finding(fit(bs.boolean_model(X, rng.random(1500) < rate))).paragraphs)
        for rate in (0.05 + 0.6 * X["a"] + 0.3 * X["b"], 0.03 + 0.3 * X["b"])
    )
    assert "It leaves out b, which can shift" in tipped
    assert "no rule to give" in shifted and "leading rule" not in shifted


def test_series_that_seldom_change_are_not_plainly_trusted():
    steady = bits(20, ["a", "b", "c"]).loc[np.repeat(range(20), 10)]
    answers = Answers(bs.infer_network(steady.reset_index(drop=True), steady.index, random_seed=0))
    verdict = trust(answers, finding_of(answers))
    assert verdict.status == "warn" and "The variables seldom change." in [
        each.title for each in verdict.checks
    ]


def test_survival_gets_curves_and_hazard_ratios_for_a_stated_step(pages):
    page = pages["survival"]
    ratio = re.search(r" ([\d.]+) \([^)]*\) for one standard deviation of <script>", page.parts["finding"])
    assert float(ratio.group(1)) == pytest.approx(np.e, rel=0.3)
    assert re.search(rf"<script> >99% [\d.]+ {ratio.group(1)} ", page.parts["coefficients"])
    assert 'lower value of a"b (_yes against $no{)' in page.parts["finding"]
    assert "Kaplan-Meier" in page.parts["data"] and "Concordance" in page.parts["validation"]
    assert {"_yes", "$no{", "high"} <= {text.split(" ")[0] for text in page.plotted}


def test_a_diffuse_signal_gets_its_group_its_directions_and_an_axis_that_fits(report):
    rng = np.random.default_rng(0)
    hidden, X = rng.normal(size=40), pd.DataFrame(rng.normal(size=(40, 600))).add_prefix("g")
    X.iloc[:, :50] = hidden[:, None] + 0.03 * X.iloc[:, :50]
    trace = fit(bs.regression_model(X, rng.normal(-hidden, 0.8), max_size=1), precision=0.05)
    parts = report(trace, "dose").parts
    assert "one of 50 correlated variables" in parts["finding"] and "(falls with dose)" in parts["finding"]
    assert "follows principal component 1" in parts["trust"]
    assert bs.plot_inclusion(trace).axes[0].get_xlim()[1] < 2 * bs.inclusion(trace).probability.max() < 0.8


def test_an_outcome_that_follows_a_batch_is_not_plainly_trusted_unless_that_is_a_covariate(tmp_path):
    rng, batch = np.random.default_rng(0), np.arange(90) % 3
    X = pd.DataFrame(rng.normal(size=(90, 3)), [f"s{row}" for row in range(90)], list("abc"))
    samples = pd.DataFrame({"batch": batch + 7, "ward": np.arange(90) // 45, "id": X.index}, X.index)[::-1]
    y, path = rng.normal(2 * X.a + 2 * (batch == 1)), tmp_path / "report.html"
    bs.write_report(fit(bs.regression_model(X, y), precision=0.05), path, samples=samples)
    assert re.search("With care.*follows “batch”\\.", Page(path).parts["trust"])
    assert "ward" in Page(path).parts["factors"] and "“id”" not in Page(path).parts["factors"]
    adjusted = fit(bs.regression_model(X, y, covariates=samples[["batch"]]), precision=0.05)
    bs.write_report(adjusted, path, samples=samples)
    assert "“batch”" not in Page(path).parts["trust"]
    with pytest.raises(bs.InputError, match="each of the fit's rows"):
        bs.write_report(adjusted, path, samples=samples[1:])


def test_a_family_that_does_not_suit_is_named_with_a_remedy(report):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    text = report(fit(bs.regression_model(X, X[:, 0] + rng.lognormal(size=150)), precision=0.05)).parts[
        "trust"
    ]
    assert re.search("With care.*skewed errors.*family student", text)


@pytest.mark.parametrize(("log_factor", "kind"), [(0.9, "hint"), (-0.5, "nothing")])
def test_a_variable_that_rose_far_is_a_hint_if_the_bayes_factor_leans_its_way(log_factor, kind):
    X = bits(100, range(9))
    answers = Answers(fit(bs.boolean_model(X.iloc[:, 1:], X[0])))
    answers.inclusion.iloc[0] = [0.88, 0.0, 0.11]
    answers.bayes_factor = BayesFactor(log_factor, 0.0)
    assert finding_of(answers).kind == kind


def test_a_sum_of_rules_gets_its_terms_sums_pairs_and_cells(tmp_path):
    X, rng = bits(200, [*AWKWARD, "z"]), np.random.default_rng(1)
    X["dose"] = rng.normal(0, 10, len(X))
    y = rng.normal(4 * (X["<script>"] & X["$x$"]) + 0.2 * X.dose)
    trace = fit(bs.rule_sum_model(X, y), precision=0.05)
    bs.write_report(trace, tmp_path / "sum.html", target="yield")
    page = Page(tmp_path / "sum.html")
    assert "<script> AND $x$ (over 99%, positive)" in page.parts["finding"] and "rules" not in page.parts
    assert f"{(X['<script>'] & X['$x$']).sum()} samples" in page.parts["terms"]
    per_sd = float(re.search(r"dose \(a number\) \S+ \+(\S+)", page.parts["terms"])[1])
    assert per_sd == pytest.approx(0.2 * X.dose.std(), abs=0.3)
    assert "<script> $x$ >99%" in page.parts["interactions"] and "dose" in page.parts["sums"]
    assert "Every AND, OR and XOR of up to 4" in page.parts["trust"] and "<script>, $x$" in page.plotted


def test_many_small_effects_get_shares_and_a_panel_but_no_coefficients(tmp_path):
    X, family = fits.families()
    rng = np.random.default_rng(1)
    trace = fit(bs.regression_model(X, rng.normal(rng.normal(0, 2, 30)[family])), precision=0.05)
    bs.write_report(trace, tmp_path / "many.html")
    parts = Page(tmp_path / "many.html").parts
    assert re.search(r"Many small effects predict.*from the background.*factor over \S+: ", parts["finding"])
    assert {"shares", "panel"} <= set(parts) and "coefficients" not in parts


@pytest.mark.parametrize(
    ("log", "bound", "kind"), [(5, 1, "many"), (0.5, 1, "unknown"), (5, -1, "unknown"), (0.5, -1, "nothing")]
)
def test_a_bound_on_the_bayes_factor_shows_only_its_own_side(log, bound, kind):
    X = bits(100, range(9))
    answers = Answers(fit(bs.boolean_model(X.iloc[:, 1:], X[0])))
    answers.bayes_factor = BayesFactor(log, 0.0, bound)
    assert finding_of(answers).kind == kind
    assert re.match(rf"Bayes factor {'over' if bound > 0 else 'under'} [\d.]+: ", stated_factor(answers))


def test_an_rmse_that_one_wild_prediction_blew_up_is_worse_whatever_its_error():
    rows = ["model", "baseline", "error", "gain", "gain_error"]
    assert worse_scores(pd.DataFrame({"rmse": [3000, 450, 1500, -2550, 1500]}, rows), 300) == ["rmse"]


@pytest.mark.parametrize(("factor", "kind"), [(19.3, "hint"), (20.5, "clear")])
def test_a_sure_variable_is_said_to_predict_only_past_a_factor_of_20(factor, kind):
    X = bits(100, range(4))
    answers = Answers(fit(bs.boolean_model(X, X[0].to_numpy())))
    answers.bayes_factor = BayesFactor(np.log(factor), 0.0, 1)
    found = finding_of(answers)
    assert found.kind == kind and ("at least hint" in found.headline) == (kind == "hint")
    assert "more than that many times" in stated_factor(answers)


@pytest.mark.parametrize(
    ("values", "advice"), [([1, 2, 3], "their log"), ([-1, 2, 3], "another scale"), ([0] * 9, "30% of the")]
)
def test_a_log_is_advised_only_for_positive_values(values, advice):
    y = np.r_[values, np.arange(21) + 4.5]
    remedy = regression_rows(np.arange(len(y))[:, None], y, None, "normal")[1].remedy
    assert advice in remedy and ("log" in remedy) == (y.min() > 0)
