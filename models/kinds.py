"""Import the built-in families, so that `Family.kinds` can name any that a stored trace holds."""

from bayesieve.models.networks import continuous_family as continuous_family
from bayesieve.models.regression import probit as probit
from bayesieve.models.sums import rule_sum as rule_sum
from bayesieve.models.tables import boolean as boolean
