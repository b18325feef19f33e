"""Import the built-in families, so that `Family.kinds` can name any that a stored trace holds."""

from bayesieve.models import boolean as boolean
from bayesieve.models import network_family as network_family
from bayesieve.models import probit_family as probit_family
