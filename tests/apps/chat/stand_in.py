"""A scripted model on loopback, behind the wire formats of all three APIs.

Like the real ones it refuses a history in which a call lacks its result, or a signature is missing,
altered or another model's. It refuses any field that the vendor's SDK does not declare, an image
in a place that takes none, and a request that is over its window.
"""

import base64
import json
import math
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

APIS = ("gemini", "chat_completions", "responses")
SKIP_SIGNATURE = "skip_thought_signature_validator"


@dataclass
class Say:
    text: str = ""
    # (name, arguments). Arguments that are a string go out as they are.
    calls: list = field(default_factory=list)
    reasoning: str = ""
    # "done"; "length" or "filter" as the finish reason; "closed" or "reset" for a stream that
    # stops early, in good order or not; "hang" for one that stays open.
    end: str = "done"
    input_tokens: int = 0


@dataclass
class Fail:
    status: int
    message: str = "No."
    headers: dict = field(default_factory=dict)
    details: dict = field(default_factory=dict)


@dataclass
class Raw:
    chunks: list


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def pieces(text, size=7):
    return [text[start : start + size] for start in range(0, len(text), size)]


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


@dataclass
class Request:
    api: str
    model: str
    headers: dict
    body: dict
    system: str = ""
    tools: list = field(default_factory=list)
    # (kind, text), where kind is user, assistant, call or result.
    history: list = field(default_factory=list)
    path: str = ""
    # (MIME type, bytes).
    images: list = field(default_factory=list)

    def text_of(self, content, text_type, image_type):
        """OpenAI's content is a string, or a list of parts."""
        if not isinstance(content, list):
            return content
        for part in content:
            assert part["type"] in (text_type, image_type), "a part of the wrong type"
            if part["type"] == image_type:
                is_nested = image_type == "image_url"
                url = part["image_url"]["url"] if is_nested else part["image_url"]
                kind, data = re.fullmatch("data:(image/.*);base64,(.*)", url).groups()
                self.images.append((kind, base64.b64decode(data, validate=True)))
        return "".join(part.get("text", "") for part in content)

    def texts(self, kind):
        return [text for found, text in self.history if found == kind]


def check_tools(names):
    assert len(set(names)) == len(names), "two tools of one name"
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name) for name in names), "a tool's name"


def check_keys(given, *declared):
    """Against the SDK's own TypedDicts."""
    known = {key for kind in declared for key in kind.__annotations__}
    assert given.keys() <= known, f"unknown {given.keys() - known}"


class Gemini:
    @staticmethod
    def read(request, signed):
        body, waiting, role = request.body, [], "model"
        from google.genai import types

        assert body.keys() <= {"contents", "systemInstruction", "tools", "generationConfig"}
        for tool in body.get("tools", []):
            for declared in types.Tool.model_validate(tool).function_declarations:
                assert declared.parameters_json_schema["type"] == "object"
        request.system = body["systemInstruction"]["parts"][0]["text"]
        request.tools = [
            d["name"] for t in body.get("tools", []) for d in t["functionDeclarations"]
        ]
        for content in body["contents"]:
            assert content["role"] != role, "roles must alternate"
            role, parts = content["role"], content["parts"]
            assert parts, "empty content"
            for part in types.Content.model_validate_json(json.dumps(content)).parts:
                inside = (part.function_response and part.function_response.parts) or []
                blobs = [one.inline_data for one in (part, *inside) if one.inline_data]
                request.images += [(blob.mime_type, blob.data) for blob in blobs]
            responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
            assert [(r.get("id"), r["name"]) for r in responses] == waiting, "unpaired call"
            request.history += [("result", *r["response"].values()) for r in responses]
            calls = [part for part in parts if "functionCall" in part]
            waiting = [(c["functionCall"].get("id"), c["functionCall"]["name"]) for c in calls]
            for part in parts:
                if (signature := part.get("thoughtSignature", SKIP_SIGNATURE)) != SKIP_SIGNATURE:
                    assert signed[base64.urlsafe_b64decode(signature).decode()] == request.model
                if part.get("text") and not part.get("thought"):
                    request.history.append(
                        ("user" if role == "user" else "assistant", part["text"])
                    )
            assert not calls or "thoughtSignature" in calls[0], "missing thought_signature"
            request.history += [("call", name) for _, name in waiting]
        assert role == "user", "the last turn must be the user's"

    @staticmethod
    def write(say, tag, tokens):
        parts = [{"text": piece, "thought": True} for piece in pieces(say.reasoning)]
        parts += [{"text": piece} for piece in pieces(say.text)]
        signature = {"thoughtSignature": base64.b64encode(tag.encode()).decode()}
        for n, (name, arguments) in enumerate(say.calls):
            made = {"functionCall": {"id": f"{tag}_{n}", "name": name, "args": arguments}}
            parts.append(made | ({} if n else signature))
        for part in parts:
            yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}]}
        last = {"text": ""} | (signature if say.text and not say.calls else {})
        reason = {"length": "MAX_TOKENS", "filter": "SAFETY"}.get(say.end, "STOP")
        yield None
        yield {
            "candidates": [{"content": {"role": "model", "parts": [last]}, "finishReason": reason}],
            "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 10},
        }


class ChatCompletions:
    @staticmethod
    def read(request, signed):
        from openai.types import chat

        check_keys(request.body, chat.completion_create_params.CompletionCreateParamsStreaming)
        assert request.body.get("tools") != [], "an empty list of tools"
        system, *messages = request.body["messages"]
        request.system, waiting, role = system["content"], [], "assistant"
        request.tools = [tool["function"]["name"] for tool in request.body.get("tools", [])]
        for message in messages:
            if message["role"] == "tool":
                assert message["tool_call_id"] == waiting.pop(0), "unpaired result"
                check_keys(message, chat.ChatCompletionToolMessageParam)
                request.history.append(("result", request.text_of(message["content"], "text", "")))
            else:
                assert not waiting, "unpaired call"
                assert (message["role"] == "user") == (role == "assistant"), "roles must alternate"
                assert message["content"] or message.get("tool_calls"), "empty message"
                if message["content"]:
                    image = "image_url" if message["role"] == "user" else ""
                    text = request.text_of(message["content"], "text", image)
                    request.history.append((message["role"], text))
            role = message["role"]
            for made in message.get("tool_calls", []):
                assert isinstance(json.loads(made["function"]["arguments"]), dict)
                assert len(made["id"]) <= 40, "too long an id"
                waiting.append(made["id"])
                request.history.append(("call", made["function"]["name"]))
        assert not waiting and role != "assistant", "unpaired call"

    @staticmethod
    def write(say, tag, tokens):
        def chunk(delta, finish=None):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return {"id": tag, "object": "chat.completion.chunk", "choices": [choice]}

        yield chunk({"role": "assistant", "content": ""})
        yield from (chunk({"reasoning_content": piece}) for piece in pieces(say.reasoning))
        yield from (chunk({"content": piece}) for piece in pieces(say.text))
        for n, (name, arguments) in enumerate(say.calls):
            first = {"id": f"{tag}_{n}", "type": "function", "function": {"name": name}}
            yield chunk({"tool_calls": [{"index": n, **first}]})
            for piece in pieces(as_text(arguments), 40):
                yield chunk({"tool_calls": [{"index": n, "function": {"arguments": piece}}]})
        yield None
        reasons = {"length": "length", "filter": "content_filter"}
        yield chunk({}, reasons.get(say.end, "tool_calls" if say.calls else "stop"))
        yield {"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": 10}}
        yield "[DONE]"


class Responses:
    @staticmethod
    def read(request, signed):
        body, waiting, reasoned = request.body, [], set()
        from openai.types import responses

        check_keys(body, responses.response_create_params.ResponseCreateParamsStreaming)
        for tool in body.get("tools", []):
            check_keys(tool, responses.FunctionToolParam)
            assert tool["strict"] is False, "a strict schema has no optional argument"
        assert body["store"] is False
        request.system = body["instructions"]
        request.tools = [tool["name"] for tool in body.get("tools", [])]
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "reasoning":
                assert signed[item["encrypted_content"]] == request.model, "another's reasoning"
                reasoned.add(item["encrypted_content"])
            elif "id" in item:
                assert item["id"].split("_")[1] in reasoned, "an item without its reasoning"
            if kind == "function_call":
                assert isinstance(json.loads(item["arguments"]), dict)
                waiting.append(item["call_id"])
                request.history.append(("call", item["name"]))
            elif kind == "function_call_output":
                assert item["call_id"] == waiting.pop(0), "unpaired result"
                request.history.append(
                    ("result", request.text_of(item["output"], "input_text", "input_image"))
                )
            elif kind == "message":
                assert not waiting, "unpaired call"
                types = (
                    ("input_text", "input_image") if item["role"] == "user" else ("output_text", "")
                )
                text = request.text_of(item["content"], *types)
                request.history.append((item["role"], text))
        assert not waiting, "unpaired call"

    @staticmethod
    def write(say, tag, tokens):
        def item(done, delta, text):
            output.append(done)
            place = {"output_index": len(output) - 1}
            start = {"id": done["id"], "type": done["type"]}
            yield {"type": "response.output_item.added", "item": start, **place}
            for piece in pieces(text):
                yield {"type": f"response.{delta}.delta", "delta": piece, "item_id": done["id"]}
            yield {"type": "response.output_item.done", "item": done, **place}

        output = []
        yield {"type": "response.created", "response": {"id": tag, "status": "in_progress"}}
        summary = [{"type": "summary_text", "text": say.reasoning}] if say.reasoning else []
        thought = {"type": "reasoning", "id": f"rs_{tag}", "summary": summary}
        yield from item(
            thought | {"encrypted_content": tag}, "reasoning_summary_text", say.reasoning
        )
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{tag}", "role": "assistant"}
            yield from item(message | {"content": content}, "output_text", say.text)
        for n, (name, arguments) in enumerate(say.calls):
            made = {"type": "function_call", "id": f"fc_{tag}_{n}", "call_id": f"{tag}_{n}"}
            made |= {"name": name, "arguments": as_text(arguments)}
            yield from item(made, "function_call_arguments", made["arguments"])
        yield None
        reason = {"length": "max_output_tokens", "filter": "content_filter"}.get(say.end)
        status = "incomplete" if reason else "completed"
        response = {"id": tag, "status": status, "output": output}
        response["usage"] = {"input_tokens": tokens, "output_tokens": 10}
        response["incomplete_details"] = reason and {"reason": reason}
        yield {"type": f"response.{status}", "response": response}


class Ollama:
    @staticmethod
    def read(request, signed):
        body = request.body
        assert body["truncate"] is body["shift"] is False, "it would be cut in silence"
        system, *messages = body["messages"]
        request.system = system["content"]
        request.tools = [tool["function"]["name"] for tool in body["tools"]]
        for message in messages:
            if message["content"]:
                kind = "result" if message["role"] == "tool" else message["role"]
                request.history.append((kind, message["content"]))
            request.images += [("", base64.b64decode(image)) for image in message["images"]]
            for made in message.get("tool_calls", []):
                assert isinstance(made["function"]["arguments"], dict)
                request.history.append(("call", made["function"]["name"]))

    @staticmethod
    def write(say, tag, tokens):
        deltas = [{"thinking": piece} for piece in pieces(say.reasoning)]
        deltas += [{"content": piece} for piece in pieces(say.text)]
        for name, arguments in say.calls:
            deltas.append({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]})
        yield from ({"message": {"content": "", **delta}, "done": False} for delta in deltas)
        yield None
        counts = {"prompt_eval_count": tokens, "eval_count": 10}
        yield {"done": True, "done_reason": "length" if say.end == "length" else "stop", **counts}


FORMATS = dict(zip((*APIS, "ollama"), (Gemini, ChatCompletions, Responses, Ollama), strict=True))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.show_page(dict(parse_qsl(urlsplit(self.path).query)))

    def show_page(self, given):
        path = urlsplit(self.path).path
        self.server.asked.append((path, given, dict(self.headers)))
        page = self.server.pages.get(path, self.server.missing)
        page = page(given) if callable(page) else page
        if isinstance(page, Fail):
            self.fail(page)
        else:
            self.send_whole(200, as_text(page), {})

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        body, model = json.loads(raw), self.server
        if not body.get("stream", "contents" in body):
            self.show_page(body)
            return
        if self.path.endswith(":streamGenerateContent?alt=sse"):
            api, name = "gemini", self.path.split("/")[-1].split(":")[0]
        elif self.path == "/api/chat":
            api, name = "ollama", body["model"]
        else:
            api, name = self.path.removeprefix("/v1/").replace("/", "_"), body["model"]
        request = Request(api, name, {k.lower(): v for k, v in self.headers.items()}, body)
        request.path = self.path
        try:
            FORMATS[api].read(request, model.signed)
            check_tools(request.tools)
            step = self.refusal(request, len(raw) // 4) or model.steps.pop(0)
        except (AssertionError, LookupError, ValueError) as error:
            model.faults.append(repr(error))
            step = Fail(400, repr(error))
        model.requests.append(request)
        step = step(request) if callable(step) else step
        tag = f"t{len(model.requests)}"
        model.signed[tag] = name
        try:
            if isinstance(step, Fail):
                self.fail(step)
            elif isinstance(step, Raw):
                self.stream(step.chunks, "done")
            else:
                tokens = step.input_tokens or len(raw) // 4
                self.stream(FORMATS[api].write(step, tag, tokens), step.end)
        except ConnectionError:
            self.close_connection = True

    def refusal(self, request, tokens):
        window = self.server.window
        is_alias = request.api == "gemini" and request.model.endswith("-latest")
        if is_alias and not self.path.startswith("/v1beta/"):
            return Fail(404, f"models/{request.model} is not found for this API version.")
        if tokens <= window:
            return None
        if request.api == "gemini":
            return Fail(400, f"The input exceeds the maximum number of tokens allowed ({window}).")
        return Fail(400, "Too much input.", details={"code": "context_length_exceeded"})

    def fail(self, step):
        error = {"code": step.status, "message": step.message, **step.details}
        error = step.message if self.path.startswith("/api/") else error
        self.send_whole(step.status, json.dumps({"error": error}), step.headers)

    def send_whole(self, status, text, headers):
        data = text.encode()
        self.send_response(status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data), **headers}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def stream(self, chunks, end):
        """A chunk of None is the place where a stream that ends early does so."""
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            if chunk is None and end == "hang":
                self.server.closing.wait()
            if chunk is None and end in ("reset", "hang"):
                self.close_connection = True
                return
            if chunk is None and end == "closed":
                break
            if chunk is not None:
                named = f"event: {chunk['type']}\n" if chunk != "[DONE]" and "type" in chunk else ""
                data = f"{named}data: {as_text(chunk)}\n\n".encode()
                if self.path == "/api/chat":
                    data = f"{json.dumps(chunk, ensure_ascii=False)}\n".encode()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")


class StandIn(ThreadingHTTPServer):
    """Answers each request with the next step: a Say, Fail or Raw, or a function of the request."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps, self.requests, self.faults, self.signed = [], [], [], {}
        self.window = math.inf
        # For all that is not streamed: by path, a body, a Fail or a function of the arguments.
        self.pages, self.missing, self.asked = {}, Fail(404), []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def will(self, *steps):
        self.steps += [Say(step) if isinstance(step, str) else step for step in steps]

    @property
    def last(self):
        return self.requests[-1]

    def flags(self, api):
        if api == "gemini":
            return ["--provider", "gemini", "--model", "first", "--base-url", self.url]
        return [
            *("--provider", "openai", "--model", "first"),
            *("--base-url", f"{self.url}/v1", "--api-family", api),
        ]

    def profiles(self):
        """A config file with one profile for each API, named after it."""
        rows = ["[chat.profiles]", f'gemini = {{model = "gemini-x", base_url = "{self.url}"}}']
        for api in APIS[1:]:
            where = f'base_url = "{self.url}/v1", api_family = "{api}"'
            rows.append(f'{api} = {{provider = "openai", model = "{api[0]}", {where}}}')
        return "\n".join(rows)

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
