"""What a client case holds."""

from dataclasses import dataclass
from pathlib import Path

from moorage.conformance import Probe
from moorage.conformance.refine.client.adapters import Adapter
from moorage.conformance.refine.client.playing import Delivery, Play, one_by_one
from moorage.conformance.refine.client.scripts import write_scripts
from moorage.conformance.refine.package.scenario import runnable_scenario

RICH, PACKAGE, OWN_SCRIPTS = "rich-adapter", "makers-package", "own-scripts"


@dataclass(frozen=True)
class ClientUnderTest:
    adapter: Adapter
    package: Path | None  # Without the makers' package, the kit's own scenarios are used.

    def play(
        self, probe: Probe, name: str, delivery: Delivery = one_by_one, *, own: bool = False
    ) -> Play:
        root = write_scripts(probe.scratch(), name) if own or not self.package else self.package
        return Play(probe, self.adapter, root, runnable_scenario(root, name), delivery)
