"""What a fit found, in plain words."""

from dataclasses import replace

from bayesieve.cli.report.answers import Answers
from bayesieve.cli.report.evidence import Finding
from bayesieve.cli.report.links import Links
from bayesieve.cli.report.variables import Variables


def finding(answers: Answers) -> Finding:
    """The words that the report begins with."""
    found = Links(answers).finding() if answers.inclusion is None else Variables(answers).finding()
    return found if answers.verdict else replace(found, headline=f"Provisional: {found.headline}")
