"""Other makers' agents in tmux, and a model that is scripted in each one's protocol and tools."""

import json
import shlex
import subprocess
import time

from tests.support.model_server import Reply, sse


class Tmux:
    """A server of our own, whose one window runs `command` with nothing but `environ`."""

    def __init__(self, socket, command, environ):
        self._tmux, self._environ = ["tmux", "-S", str(socket), "-f", "/dev/null"], environ
        script = f"{shlex.join(map(str, command))}; echo status=$?; exec sleep 1000"
        self._run("new-session", "-d", "-x", "120", "-y", "50", "sh", "-c", script)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run("kill-server")

    @property
    def screen(self):
        return self._run("capture-pane", "-p")

    def until(self, is_done, seconds=100, key=None):
        """With `key`, press that now and then, since an agent may drop one that comes early."""
        deadline, pressed = time.monotonic() + seconds, time.monotonic() - 1.5
        while not is_done():
            assert time.monotonic() < deadline, self.screen
            if key and time.monotonic() > pressed + 2:
                self._run("send-keys", key)
                pressed = time.monotonic()
            time.sleep(0.1)

    def wait_for(self, text, key=None):
        self.until(lambda: text in self.screen, key=key)

    def submit(self, text, answer):
        self._run("send-keys", "-l", text)
        self.wait_for(text)
        self.wait_for(answer, key="Enter")

    def _run(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], env=self._environ, text=True)


class Script:
    """`prompts` has, for the text of each, its tool calls and then its answer."""

    def __init__(self, agent, prompts):
        self._agent, self._prompts = agent, prompts

    def __call__(self, request):
        said = json.dumps(request.body)
        given = [(n, text) for n, text in enumerate(self._prompts) if text in said]
        if not (given and self._agent.has_tools(request.body)):
            return self._agent.say("Title")
        number, text = given[-1]
        *calls, answer = self._prompts[text]
        for index, (name, arguments) in enumerate(calls):
            if (id := f"call_{number}_{index}") not in said:
                return self._agent.call(id, name, arguments)
        return self._agent.say(answer)


def _named(*events):
    return Reply(tuple(f"event: {event['type']}\n{sse(event)}" for event in events))


class _Messages:
    """Anthropic's protocol."""

    def has_tools(self, body):
        return bool(body.get("tools"))

    def say(self, text):
        return self._reply(
            {"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn"
        )

    def call(self, id, name, arguments):
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        return self._reply(
            {"type": "tool_use", "id": id, "name": name, "input": {}}, delta, "tool_use"
        )

    def _reply(self, block, delta, reason):
        usage = {"input_tokens": 10, "output_tokens": 10}
        message = {"id": f"msg_{time.time_ns()}", "type": "message", "role": "assistant"}
        return _named(
            {
                "type": "message_start",
                "message": {**message, "model": "scripted", "content": [], "usage": usage},
            },
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        )


class Claude(_Messages):
    command = ("claude", "--permission-mode", "acceptEdits", "--allowedTools", "Bash")
    key, url, path = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""
    ready, leave = "accept edits on", "/exit"

    def first_answers(self, folder):
        """What it would ask on its first run, which needs its maker's own hosts."""
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["or-ANTHROPIC_API_KEY"]},
            "projects": {str(folder): {"hasTrustDialogAccepted": True}},
        }
        return {".claude.json": json.dumps(answers)}

    def shell(self, command):
        return "Bash", {"command": command}

    def read(self, path):
        return "Read", {"file_path": str(path)}

    def edit(self, path, old, new):
        return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}


class Opencode(_Messages):
    command = ("opencode", "--model", "anthropic/claude-sonnet-4-5")
    key, url, path = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1"
    ready, leave = "Ask anything", "/exit"

    def first_answers(self, folder):
        return {}

    def shell(self, command):
        return "bash", {"command": command, "description": "Run it"}

    def read(self, path):
        return "read", {"filePath": str(path)}

    def edit(self, path, old, new):
        return "edit", {"filePath": str(path), "oldString": old, "newString": new}


class Codex:
    command = ("codex",)
    key, url, path = "OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"
    ready, leave = "? for shortcuts", "/quit"

    def first_answers(self, folder):
        return {".codex/config.toml": f'[projects."{folder}"]\ntrust_level = "trusted"\n'}

    def shell(self, command):
        return "exec_command", {"cmd": command}

    def read(self, path):
        return self.shell(f"cat {path}")

    def edit(self, path, old, new):
        return (
            "apply_patch",
            f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch",
        )

    def has_tools(self, body):
        return "format" not in body.get("text", {})

    def say(self, text):
        content = [{"type": "output_text", "text": text}]
        return self._reply({"type": "message", "role": "assistant", "content": content})

    def call(self, id, name, arguments):
        code = f"text(await tools.{name}({json.dumps(arguments)}))"
        return self._reply(
            {"type": "custom_tool_call", "call_id": id, "name": "exec", "input": code}
        )

    def _reply(self, item):
        return _named(
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{time.time_ns()}"}},
        )


class Gemini:
    command = ("gemini", "--yolo", "--model", "gemini-2.5-pro")
    key, url, path = "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""
    ready, leave = "Type your message", "/quit"

    def first_answers(self, folder):
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        return {
            ".gemini/settings.json": json.dumps(settings),
            ".gemini/trustedFolders.json": json.dumps({str(folder): "TRUST_FOLDER"}),
        }

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def read(self, path):
        return "read_file", {"file_path": str(path)}

    def edit(self, path, old, new):
        change = {"old_string": old, "new_string": new, "instruction": "Change it"}
        return "replace", {"file_path": str(path), **change}

    def has_tools(self, body):
        return bool(body.get("tools"))

    def say(self, text):
        return self._reply({"text": text})

    def call(self, id, name, arguments):
        return self._reply({"functionCall": {"id": id, "name": name, "args": arguments}})

    def _reply(self, part):
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return Reply((sse({"candidates": [candidate]}),))
