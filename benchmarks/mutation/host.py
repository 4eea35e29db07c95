"""One of Moorage's implementations, in a process apart from the kit, with one file replaced.

    python -m benchmarks.mutation.host NAME FOLDER [FILE]

FOLDER/mutant.py takes the place of FILE. It prints one line when it is ready. A server then runs
the hooks that standard input names. A client is started hundreds of times, so this process forks
one for each `launch.py` that connects to FOLDER/socket.
"""

import asyncio
import gc
import importlib
import json
import marshal
import os
import resource
import signal
import socket
import sys
import threading
import traceback
from contextlib import AsyncExitStack
from importlib.machinery import SourceFileLoader
from pathlib import Path

_MEMORY_BYTES = 3 << 30  # A mutant may allocate without end.


def replace_file(file: str, source: str) -> None:
    get_code = SourceFileLoader.get_code

    def mutated(loader, name):
        if loader.path.endswith(f"/moorage/{file}"):
            return compile(source, loader.path, "exec")
        return get_code(loader, name)

    SourceFileLoader.get_code = mutated
    importlib.import_module(f"moorage.{file.removesuffix('.py').replace('/', '.')}")


async def serve(name: str, folder: Path) -> None:
    async with AsyncExitStack() as stack:
        if name == "nnrp-server":
            from moorage.conformance.nnrp.subject.target import answer
            from moorage.protocols import nnrp

            server = await stack.enter_async_context(await nnrp.serve(answer, "tcp://127.0.0.1:0"))
            address, hooks = server.urls[0], {}
        elif name == "refine-server":
            from moorage.cli.commands.conform.refine_subjects import own_server

            async def restart() -> str:
                await stack.aclose()
                return str(await stack.enter_async_context(own_server(folder / "endpoint")))

            address, hooks = await restart(), {"restart": restart}
        else:
            from moorage.app.conformance_subjects.ripdock import own_runtime

            target = await stack.enter_async_context(own_runtime())
            address, hooks = target.url, target.hooks
        print(address, flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            hook, values = json.loads(line)
            print(json.dumps(await hooks[hook](**values)), flush=True)


def client(name: str):
    """Imports the client, and gives the function that runs it with its arguments."""
    if name == "ripdock-app":
        from moorage.conformance.ripdock.app.adapter import main

        for lazy in ("anyio._backends._asyncio", "encodings.idna", "httpcore2", "truststore"):
            importlib.import_module(lazy)
        return lambda _: asyncio.run(main())
    if name == "nnrp-client":
        from moorage.cli.commands.conform.nnrp.subject import client_command

        importlib.import_module("moorage.conformance.nnrp.subject.caller")
        importlib.import_module("moorage.protocols.nnrp.carriers.stream")
        return client_command.main
    from moorage.cli.commands.conform.refine import command

    importlib.import_module("moorage.cli.commands.conform.refine_judging")
    importlib.import_module("moorage.conformance.refine.client.own_adapter")
    return lambda arguments: command.main(["adapter", *arguments])


def fork_clients(main, folder: Path) -> None:
    gc.freeze()  # Or each child's collector would copy every page.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.create_server(str(folder / "socket"), family=socket.AF_UNIX) as listener:
        print(folder / "socket", flush=True)
        while True:
            with listener.accept()[0] as launcher:
                if not os.fork():
                    try:
                        launcher.send(bytes([_run(main, launcher)]))
                    finally:
                        os._exit(0)


def _run(main, launcher: socket.socket) -> int:
    request, streams, _, _ = socket.recv_fds(launcher, 1 << 17, 3)
    arguments, variables, directory = marshal.loads(request)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.environ.update(variables)
    os.chdir(directory)
    # It ends with its launcher, which is the process that the kit stops.
    threading.Thread(target=lambda: launcher.recv(1) or os._exit(0), daemon=True).start()
    try:
        main(arguments)
    except SystemExit as ending:
        return ending.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
    return 0


def host(name: str, place: str, file: str = "") -> None:
    folder = Path(place)
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    if file:
        replace_file(file, (folder / "mutant.py").read_text())
    if name.endswith(("client", "app")):
        fork_clients(client(name), folder)
    else:
        asyncio.run(serve(name, folder))


if __name__ == "__main__":
    host(*sys.argv[1:])
