"""A model on loopback that follows a script, for Claude Code, Codex and Gemini CLI.

Usage: scripted_model.py FOLDER. It reads FOLDER/script.json, writes its port to FOLDER/port, and appends each request
of an agent's turn to FOLDER/requests.jsonl. Each such request gets the script's next step, and the last step repeats:

    {"say": TEXT}                      ends the turn
    {"run": COMMAND}                   calls the client's shell tool
    {"read": PATH}                     reads a file
    {"write": PATH, "content": TEXT}   writes a file
    {"tool": NAME, "input": OBJECT}    calls any tool
    {"fail": FAULT, "resets_in": S}    answers with an error of FAULTS, as each service words it

With "find": REGEX, the last match in the request takes the place of {found} in the step.
"""

import json
import re
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# The status, Anthropic's type, OpenAI's type, Google's status, and the message.
FAULTS = {
    "usage_limit": (429, "rate_limit_error", "usage_limit_reached", "RESOURCE_EXHAUSTED", "The quota is used up."),
    "rate_limit": (429, "rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED", "Too many requests."),
    "overloaded": (529, "overloaded_error", "server_error", "UNAVAILABLE", "Overloaded"),
    "server_error": (500, "api_error", "server_error", "INTERNAL", "Internal server error"),
    "bad_key": (401, "authentication_error", "invalid_api_key", "UNAUTHENTICATED", "The key is not valid."),
    "no_credit": (400, "invalid_request_error", "insufficient_quota", "UNKNOWN", "Your credit balance is too low."),
    "bad_request": (400, "invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT", "That makes no sense."),
}


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def anthropic_events(step: Json, request: Json) -> list[Json]:
    if "run" in step:
        step = {"tool": "Bash", "input": {"command": step["run"]}}
    elif "read" in step:
        step = {"tool": "Read", "input": {"file_path": step["read"]}}
    elif "write" in step:
        step = {"tool": "Write", "input": {"file_path": step["write"], "content": step["content"]}}

    if "tool" in step:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": step["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": step["say"]}
    usage = {"input_tokens": 1000, "output_tokens": 100}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": request["model"], "content": []}
    stop_reason = "tool_use" if "tool" in step else "end_turn"
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_events(step: Json) -> list[Json]:
    if "read" in step:
        step = {"run": f"cat '{step['read']}'"}
    if "run" in step:
        step = {"tool": "exec_command", "input": {"cmd": step["run"], "login": False}}

    item: Json
    if "write" in step:
        lines = "".join(f"+{line}\n" for line in step["content"].splitlines())
        patch = f"*** Begin Patch\n*** Add File: {step['write']}\n{lines}*** End Patch\n"
        item = {"type": "custom_tool_call", "call_id": new_id("call"), "name": "apply_patch", "input": patch}
    elif "tool" in step:
        item = {"type": "function_call", "call_id": new_id("call"), "name": step["tool"]}
        item |= {"namespace": step.get("namespace"), "arguments": json.dumps(step["input"])}
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step["say"]}]}
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    return [
        {"type": "response.output_item.done", "item": item | {"id": new_id("item")}},
        {"type": "response.completed", "response": {"id": new_id("resp"), "usage": usage}},
    ]


def google_events(step: Json) -> list[Json]:
    if "run" in step:
        step = {"tool": "run_shell_command", "input": {"command": step["run"]}}
    elif "read" in step:
        step = {"tool": "read_file", "input": {"file_path": step["read"]}}
    elif "write" in step:
        step = {"tool": "write_file", "input": {"file_path": step["write"], "content": step["content"]}}

    part = {"functionCall": {"name": step["tool"], "args": step["input"]}} if "tool" in step else {"text": step["say"]}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100}}]


class Script:
    def __init__(self, folder: Path) -> None:
        self.steps: list[Json] = json.loads((folder / "script.json").read_text())
        self.log = folder / "requests.jsonl"
        self.lock = threading.Lock()

    def next_step(self, request: Json) -> Json:
        # Clients also ask for titles and summaries, with no tools.
        if not request.get("tools"):
            return {"say": "{}"}
        text = json.dumps(request)
        with self.lock, self.log.open("a") as log:
            log.write(text + "\n")
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        if "find" in step:
            step = json.loads(json.dumps(step).replace("{found}", re.findall(step["find"], text)[-1]))
        return step


class Handler(BaseHTTPRequestHandler):
    script: Script

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.split("?")[0]
        if not path.endswith(("/messages", "/responses", ":streamGenerateContent")):
            return self.send_error(404)

        step = self.script.next_step(request)
        if "fail" in step:
            return self.fail(path, step)
        if path.endswith("/messages"):
            events = anthropic_events(step, request)
        else:
            events = openai_events(step) if path.endswith("/responses") else google_events(step)
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
        self.answer(200, {"Content-Type": "text/event-stream"}, stream)

    def fail(self, path: str, step: Json) -> None:
        status, anthropic_type, openai_type, google_status, message = FAULTS[step["fail"]]
        is_quota = step["fail"] == "usage_limit"
        resets_at = int(time.time()) + step.get("resets_in", 7200)
        headers = {"Content-Type": "application/json"}

        body: Json
        if path.endswith("/messages"):
            body = {"type": "error", "error": {"type": anthropic_type, "message": message}}
            if is_quota:
                limit = {"status": "rejected", "reset": str(resets_at), "representative-claim": "five_hour"}
                headers |= {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
                headers["retry-after"] = "7200"
        elif path.endswith("/responses"):
            status = {"overloaded": 503, "no_credit": 429}.get(step["fail"], status)
            body = {"error": {"type": openai_type, "code": openai_type, "message": message, "resets_at": resets_at}}
        else:
            status = min(status, 503)
            daily = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "PerDay"}]}
            details = [daily] if is_quota else []
            body = {"error": {"code": status, "status": google_status, "message": message, "details": details}}
        self.answer(status, headers, json.dumps(body))

    def answer(self, status: int, headers: dict[str, str], body: str) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body.encode()))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())


def main() -> None:
    folder = Path(sys.argv[1])
    Handler.script = Script(folder)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    (folder / "port").write_text(f"{server.server_port}\n")
    server.serve_forever()


if __name__ == "__main__":
    main()
