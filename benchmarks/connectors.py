"""A call through the `connector` shim against a `curl` of the same service on loopback."""

import asyncio
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.measure import report
from moorage.app.conformance_subjects.connectors import harness_in
from moorage.conformance.harness.connector.service import Service

_ROUNDS = 5
_SECRET = "benchmark-4f9a81c2d7e6"
# Each call is timed by the shell that makes it, so both include starting their process.
_LOOP = """for n in {{1..30}}; do
  began=$EPOCHREALTIME; {} >/dev/null || exit; echo $began $EPOCHREALTIME
done"""


def _seconds(output: str) -> list[float]:
    pairs = (line.replace(",", ".").split() for line in output.splitlines())
    return [float(end) - float(start) for start, end in pairs]


async def _on_host(script: str) -> str:
    process = await asyncio.create_subprocess_exec(
        "bash", "-c", script, stdout=asyncio.subprocess.PIPE, env={"PATH": os.environ["PATH"]}
    )
    return (await process.communicate())[0].decode()


async def main(directory: Path) -> None:
    async with Service().running() as service, harness_in(directory) as harness:
        tools = {
            "read": {"path": "/issues/{id}", "params": {"id": {}}},
            "write": {"path": "/issues/{id}", "method": "PUT", "params": {"id": {}}},
        }
        auth = {"type": "bearer", "secret": "KEY"}
        declaration = {"name": "svc", "base_url": service.url, "auth": auth, "tools": tools}
        await harness.add(declaration, allow_private=True)
        await harness.set_secret("KEY", _SECRET, "svc")
        await harness.attach("svc", None, None)
        session = await harness.new_session("trust")
        curl = f"curl -fsS -H 'Authorization: Bearer {_SECRET}' {service.url}/issues/7"
        samples: dict[str, list[float]] = {"curl": [], "read": [], "write": []}
        for _ in range(_ROUNDS):
            samples["curl"] += _seconds(await _on_host(_LOOP.format(curl)))
            for tool in tools:
                result = await harness.bash(session, _LOOP.format(f"connector svc {tool} --id 7"))
                assert result.exit_code == 0, result.stderr
                samples[tool] += _seconds(result.stdout)
    baseline = statistics.median(samples["curl"])
    report("A read", statistics.median(samples["read"]), baseline, 3)
    report("A write, with its two commits", statistics.median(samples["write"]), baseline, 3)
    print(f"The first call, which loads the HTTP client: {samples['read'][0] * 1000:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch).resolve()))
