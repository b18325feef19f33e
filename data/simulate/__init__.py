"""Simulated data with a known answer: `bs.simulate`."""

from bayesieve.data.simulate.networks import network as network
from bayesieve.data.simulate.rules import boolean as boolean
from bayesieve.data.simulate.rules import holds as holds
from bayesieve.data.simulate.rules import parity as parity
