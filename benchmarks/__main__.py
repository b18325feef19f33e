"""Run benchmarks and print their tables as Markdown, from the root of a clone.

    python -m benchmarks                         # everything, in about an hour
    python -m benchmarks boolean rules.hiv       # a topic and a section
    python -m benchmarks speed.targets --baseline old/.venv/bin/python
    python -m benchmarks speed.targets --only LOO --profile

Times are CPU seconds on one thread, without compiling, unless a table says otherwise. A time with * is that
of a fit that didn't converge. A peer that isn't installed leaves its cells blank.
"""

import os

# Before NumPy loads: BLAS threads that spin would count as work, for us and for the peers.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import argparse
import importlib
import json
import logging
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import bayesieve as bs

from .harness import MissingData, Run, Section, cell, cpu_seconds, markdown

TOPICS = ("speed", "boolean", "networks", "regression", "prediction", "rules", "checks")


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", metavar="TOPIC[.SECTION]", default=TOPICS, help=", ".join(TOPICS))
    add("--list", action="store_true", help="describe the sections without running them")
    add("--runs", type=int, help="data sets, splits or seeds, instead of each section's own number")
    add("--max-seconds", type=float, help="the limit on a fit, instead of each section's own")
    add("--data", type=Path, default=Path("../shared/data"), help="the folder of public data sets")
    add("--seed", type=int, default=0)
    add("--baseline", metavar="PYTHON", help="in `speed`: also time the bayesieve of this Python")
    add("--only", metavar="TEXT", default="", help="in `speed`: only the rows whose names hold this")
    add("--profile", action="store_true", help="in speed.targets and speed.startup: where the time goes")
    add("--as-baseline", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.sections = {}
    for name in options.names:
        topic, _, wanted = name.partition(".")
        if topic not in TOPICS:
            parser.error(f"There is no topic {topic}. Choose from {', '.join(TOPICS)}.")
        members = vars(importlib.import_module(f"{__package__}.{topic}"))
        found = {key: each for key, each in members.items() if isinstance(each, Section)}
        if wanted and wanted not in found:
            parser.error(f"There is no section {name}. Choose from {', '.join(found)}.")
        options.sections |= {f"{topic}.{key}": found[key] for key in ([wanted] if wanted else found)}
    return options


def baseline_rows(name, run, options):
    """The section's rows under the other Python. Its errors pass through, and leave the rest blank."""
    given = {"runs": run.runs, "max-seconds": run.seconds, "seed": run.seed, "only": run.only}
    flags = [f"--{flag}={value}" for flag, value in (given | {"data": run.data.resolve()}).items()]
    command = [Path(options.baseline).absolute(), "-m", __package__, name, "--as-baseline", *flags]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def beside(rows, earlier, labels):
    """Put each figure of the earlier rows before its counterpart. The first columns only label a row."""
    for row in rows:
        merged = dict(list(row.items())[:labels])
        match = next((each for each in earlier if merged.items() <= each.items()), {})
        for column in list(row)[labels:]:
            merged |= {f"{column}, before": match.get(column), column: row[column]}
        yield merged


def report(name, section, run, options):
    started, rows = cpu_seconds(), section.rows(run)
    if options.baseline and section.labels:
        rows = beside(rows, baseline_rows(name, run, options), section.labels)
    for line in markdown(rows):
        print(line, flush=True)
    print(
        *run.notes, f"\n<!-- {name} took {cpu_seconds() - started:.0f} CPU seconds -->", sep="\n", flush=True
    )


def warm_up():
    """Load every module, so that no section pays for an import."""
    for name in bs.__all__:
        getattr(bs, name)
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    X, y, _ = bs.simulate.parity(variables=30, random_seed=0)
    bs.check(bs.sample(bs.boolean_model(X, y), random_seed=0, exact=False))


def main():
    options, failed = parse(), []
    if not options.list:
        warm_up()
    for name, section in options.sections.items():
        run = Run.of(section, options)
        if options.as_baseline:
            for row in section.rows(run):
                print(json.dumps({column: cell(value) for column, value in row.items()}), flush=True)
            continue
        print(f"\n### `{name}`\n\n{section.caption(run)}", flush=True)
        try:
            if not options.list:
                report(name, section, run, options)
        except MissingData as missing:
            print(f"\nSkipped: there is no {missing}.", flush=True)
        except Exception:  # one section shouldn't cost the rest of an hour's run
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
