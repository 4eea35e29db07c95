import json
import sys
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import click

from moorage.cli.commands.conform.judging import judging
from moorage.conformance import Cases, Fault, Subject, Suite, Trial

SERVER = (sys.executable, "-IS", str(Path(__file__).with_name("server.py")))

cases = Cases(section="2 Requests")


@cases.add("echo.same", "An echo has the text of its request.", covers="T-1")
async def echo_is_same(ask, probe):
    probe.equal(await ask({"echo": "hi", "token": "opensesame"}), {"text": "hi"}, "the reply")


@cases.add("unknown.refused", "An unknown request is refused.", covers="T-2", section="3 Errors")
async def unknown_is_refused(ask, probe):
    probe.equal((await ask({"dance": 1})).get("error"), "unknown", "the error")


@cases.add("shout.upper", "A shout comes back in capitals.", level="optional", needs="shout")
async def shout_is_upper(ask, probe):
    probe.equal(await ask({"shout": "hi"}), {"text": "HI"}, "the reply")


SUITE = Suite("toy", "server", [*cases], versions=["1"], capabilities=["shout"], concurrency=3)
FAULTS = [
    Fault("silent", "None", breaks="It answers.", caught_by=("echo.*",), timeout=0.3),
    Fault("always-close", "sys.exit()", breaks="It stays.", caught_by=("echo.*",)),
    Fault("accept-everything", "{'text': 'hi'}", breaks="T-2", caught_by=("*",)),
]


def toy_subject(command=SERVER, name="toy", **rest):
    @asynccontextmanager
    async def connect(probe):
        process = await probe.spawn(command, output_limit=1_000_000)

        async def ask(request):
            probe.sent(request)
            process.write(json.dumps(request).encode() + b"\n")
            async with probe.waiting_for("a reply"):
                line = await process.read_line()
            probe.received(line)
            return probe.decode(line, dict, "a JSON object")

        yield ask

    return Subject(SUITE, name, connect, **rest)


def faulty(wrapper):
    command = (*SERVER, wrapper) if wrapper else SERVER
    return nullcontext(toy_subject(command, capabilities=["shout"]))


def suites():
    return [SUITE]


def trials():
    return [Trial(faulty, FAULTS, concurrency=3)]


@click.command("toy")
@click.option("--name", default="toy")
@click.argument("server", nargs=-1, required=True)
@judging()
async def command(judge, name, server):
    return await judge.run(toy_subject(server, name))
