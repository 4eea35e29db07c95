"""One baseline from end to end: schemas, selection, vectors, the adapter and its results."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from moorage.conformance import Failure, Subject, supervise
from moorage.conformance.nnrp import baseline, vectors
from moorage.conformance.nnrp.documents.base import Artifacts, Refused, read, within, write
from moorage.conformance.nnrp.documents.baseline import AdapterPlan, AdapterResults
from moorage.conformance.nnrp.public_json import validate_public_json
from moorage.conformance.nnrp.reporting import Entry, as_subject, case_id

PLAN_VARIABLE = "NNRP_CONFORMANCE_ADAPTER_PLAN"
RESULTS_VARIABLE = "NNRP_CONFORMANCE_ADAPTER_RESULTS"


@dataclass(frozen=True)
class Flow:
    adapter: Sequence[str]
    timeout: float
    must_be_complete: bool
    is_wanted: Callable[[str], bool]  # Given a case's ID in the kit's reports.
    checks_name: bool = True  # An adapter cannot be expected to bear an example manifest's name.

    async def run(self, protocol: Path, capabilities: Path, folder: Path) -> Subject[None]:
        validate_public_json(protocol)
        loaded = baseline.load_baseline(protocol)
        claims = baseline.load_claims(capabilities, loaded, must_be_complete=self.must_be_complete)
        version = claims.protocol_version
        write(folder / "conformance-report.json", baseline.summarise(loaded, claims))
        entries = []
        for name in filter(None, loaded.manifest.vector_recipe_manifests):
            generated = vectors.generate(protocol.parent / name)
            write(path := folder / f"{Path(name).stem}.generated.json", generated)
            vectors.verify(generated, read(path, vectors.Vectors))
        artifacts = Artifacts(
            str(folder / "adapter-results.json"), str(folder / "adapter-evidence")
        )
        plan = baseline.plan_adapter(loaded, claims, artifacts)
        wanted = [case for case in plan.cases if self.is_wanted(case_id(version, case.id))]
        failures, notes = await self._ask_adapter(replace(plan, cases=wanted), folder)
        for case in loaded.cases:
            if case.status in baseline.RUNNABLE:
                about = (case.status, case.feature, case.description, case.required_capabilities)
                entries.append(Entry(case.id, *about, failures.get(case.id), notes))
        details = {"artifacts": str(folder)}
        return as_subject(
            claims.implementation_name, "adapter", version, entries, claims.supports, details
        )

    async def _ask_adapter(
        self, plan: AdapterPlan, folder: Path
    ) -> tuple[dict[str, Failure], list[str]]:
        """Each failed case's failure, and the end of the adapter's standard error."""
        plan_path, results_path = folder / "adapter-plan.json", Path(plan.artifacts.results_path)
        write(plan_path, plan)
        if not plan.cases:
            return {}, []
        results_path.unlink(missing_ok=True)
        Path(plan.artifacts.evidence_dir).mkdir(exist_ok=True)
        variables = {PLAN_VARIABLE: str(plan_path), RESULTS_VARIABLE: str(results_path)}
        async with supervise(self.adapter, env=variables) as process:
            process.close_stdin()
            try:
                status, _ = await asyncio.wait_for(process.finish(), self.timeout)
                has_report = results_path.exists() or not status
                failures = _failures(plan, results_path, self.checks_name) if has_report else {}
                if status and not failures:
                    raise Failure("the adapter to succeed", process.ending, "crash")
            except (Failure, Refused, TimeoutError) as error:
                failures = dict.fromkeys((case.id for case in plan.cases), self._as_failure(error))
        return failures, process.stderr.splitlines()[-20:]

    def _as_failure(self, error: Exception) -> Failure:
        if isinstance(error, TimeoutError):
            return Failure("the adapter to finish", f"nothing within {self.timeout:g} s", "hang")
        return error if isinstance(error, Failure) else Failure("a valid report", str(error))


def _failures(plan: AdapterPlan, path: Path, checks_name: bool) -> dict[str, Failure]:
    report = read(path, AdapterResults)
    if not checks_name:
        report = replace(report, implementation_name=plan.implementation_name)
    with within(path):
        baseline.validate_adapter(plan, report)
    return {
        each.id: Failure(
            "pass", ": ".join(filter(None, (each.outcome, each.failure_kind, each.message)))
        )
        for each in report.results
        if each.outcome != "pass"
    }
