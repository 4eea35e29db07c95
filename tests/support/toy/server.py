"""The toy server. An argument is an expression that wraps `answer`, to seed a fault."""

import json
import sys


def answer(request):
    match request:
        case {"echo": text}:
            return {"text": text}
        case {"shout": text}:
            return {"text": text.upper()}
    return {"error": "unknown"}


if __name__ == "__main__":
    print("toy is up", file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        reply = eval(sys.argv[1]) if sys.argv[1:] else answer(request)
        if reply is not None:
            print(json.dumps(reply), flush=True)
