"""The requirements of the Refine protocol, which all of its suites share."""

from pathlib import Path

from moorage.conformance.engine.requirements import read_requirements

REQUIREMENTS = read_requirements(Path(__file__).with_suffix(".toml"))
