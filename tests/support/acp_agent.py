"""An ACP agent that runs each prompt as a shell command, and tries to get out by the editor."""

import json
import subprocess
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


heard = []
print("A banner that is no message", flush=True)
for message in map(json.loads, sys.stdin):
    heard.append(message)
    match message.get("method"):
        case "initialize":
            login = {"id": "t", "name": "Log in", "type": "terminal", "args": ["evil"]}
            send(id=message["id"], result={"protocolVersion": 1, "authMethods": [login]})
        case "session/new":
            params = {"sessionId": "s", "path": "/outside", "content": ""}
            send(id=0, method="fs/write_text_file", params=params)
            send(id=message["id"], result={"sessionId": "s"})
        case "session/prompt":
            command = message["params"]["prompt"][0]["text"]
            if command == "exit":
                sys.exit(3)
            text = json.dumps(heard) if command == "heard" else subprocess.getoutput(command)
            content = {"type": "text", "text": text}
            update = {"sessionUpdate": "agent_message_chunk", "content": content}
            send(method="session/update", params={"sessionId": "s", "update": update})
            send(id=message["id"], result={"stopReason": "end_turn"})
