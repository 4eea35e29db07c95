"""The requirements of the RipDock protocol, which both of its suites share."""

from pathlib import Path

from moorage.conformance.engine.requirements import read_requirements

REQUIREMENTS = read_requirements(Path(__file__).with_suffix(".toml"))
