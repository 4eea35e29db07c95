"""The sandbox's `view_image` program, with which a model looks at an image."""

from moorage.core.errors import NotFoundError, UsageError
from moorage.core.images import MOST_IMAGES, checked_image
from moorage.core.text import inert_line
from moorage.runtime.egress.programs import Caller, Reply

_USAGE = "Usage: view_image FILE…   (PNG, JPEG, GIF or WebP; - reads standard input)"


async def view_image(caller: Caller, arguments: list[str]) -> Reply:
    if arguments in (["-h"], ["--help"]):
        return Reply(f"{_USAGE}\n".encode())
    if not arguments:
        raise UsageError(_USAGE)
    if caller.questions is None:
        raise UsageError("A background job cannot show images.", "Use a command of its own.")
    if len(caller.images) + len(arguments) > MOST_IMAGES:
        raise UsageError(f"One command can show at most {MOST_IMAGES} images.")
    images = []
    for path in arguments:
        data = await (caller.read_input() if path == "-" else caller.files.read(path))
        if data is None:
            raise NotFoundError(f"There is no file {inert_line(path)}.")
        images.append(checked_image(data, "The input" if path == "-" else inert_line(path)))
    caller.images.extend(images)
    return Reply("".join(f"Attached to this result: {inert_line(x)}\n" for x in arguments).encode())
