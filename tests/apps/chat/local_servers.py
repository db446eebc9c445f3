"""The endpoints by which three local servers tell of their models, put on the stand-in."""

from dataclasses import dataclass

from tests.apps.chat.stand_in import Fail


@dataclass
class Installed:
    name: str
    tools: bool = True
    # The window that it is loaded with, and the one that it was trained for.
    loaded: int = 0
    most: int = 131_072
    cloud: bool = False


def listing(models, owner):
    return {"data": [{"id": one.name, "owned_by": owner} for one in models] or None}


def llama_cpp(server, *models):
    """As its router, which loads a model when it is asked about it."""

    def props(given):
        (one,) = (one for one in models if one.name == given["model"])
        one.loaded = one.loaded or 32_768
        return {
            "default_generation_settings": {"n_ctx": one.loaded},
            "chat_template_caps": {"supports_tools": one.tools},
        }

    listed = listing(models, "llamacpp")
    for entry, one in zip(listed["data"] or [], models, strict=True):
        entry["status"] = {"value": "loaded" if one.loaded else "unloaded"}
    server.pages |= {"/v1/models": listed, "/props": props}


def ollama(server, *models, default=4_096, memory=1_000_000):
    def named(given):
        names = (given["model"], f"{given['model']}:latest")
        return next((one for one in models if one.name in names), None)

    def show(given):
        if not (one := named(given)):
            return Fail(404, "model not found")
        return {
            "capabilities": ["completion", *["tools"] * one.tools],
            "model_info": {"general.architecture": "llama", "llama.context_length": one.most},
            "remote_host": "https://cloud.test" * one.cloud,
        }

    def load(given):
        if (window := given["options"].get("num_ctx", default)) > memory:
            return Fail(500, "model requires more system memory than is available")
        named(given).loaded = min(window, named(given).most)
        return {"done": True, "done_reason": "load"}

    def running(given):
        loaded = [one for one in models if one.loaded]
        return {"models": [{"name": one.name, "context_length": one.loaded} for one in loaded]}

    tags = [{"name": one.name, "remote_host": "https://cloud.test" * one.cloud} for one in models]
    server.pages |= {
        "/": "Ollama is running",
        "/v1/models": listing(models, "library"),
        "/api/tags": {"models": tags},
        "/api/ps": running,
        "/api/show": show,
        "/api/chat": load,
    }


def lm_studio(server, *models, on_demand=True):
    def entries(given):
        found = [{"type": "embedding", "key": "nomic", "loaded_instances": []}]
        for one in models:
            instances = [{"id": one.name, "config": {"context_length": one.loaded}}]
            found.append(
                {
                    "type": "llm",
                    "key": one.name,
                    "max_context_length": one.most,
                    "capabilities": {"trained_for_tool_use": one.tools},
                    "loaded_instances": instances if one.loaded else [],
                }
            )
        return {"models": found}

    def load(given):
        (one,) = (one for one in models if one.name == given["model"])
        one.loaded = 8_192
        return {}

    server.missing = {"error": "Unexpected endpoint or method."}
    server.pages |= {
        "/v1/models": listing([Installed("nomic"), *models], "organization_owner"),
        "/api/v1/models": entries,
        "/api/v1/models/load": load,
        "/v1/chat/completions": load if on_demand else Fail(400, "No models loaded."),
    }
