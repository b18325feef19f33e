"""Simulated data with a known answer: `bs.simulate`."""

from bayesieve.data.simulate_networks import network as network
from bayesieve.data.simulate_rules import boolean as boolean
from bayesieve.data.simulate_rules import holds as holds
from bayesieve.data.simulate_rules import parity as parity
