"""The measurements behind the manual's figures. `python -m benchmarks --list` names them."""
