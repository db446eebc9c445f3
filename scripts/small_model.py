# /// script
# dependencies = ["gguf", "huggingface-hub", "ml-dtypes", "safetensors"]
# ///
"""Download SmolLM2 and write it as a GGUF file that can call tools, for check_model.py.

Usage: small_model.py FILE.gguf [135M|360M|1.7B]

It needs the packages above, in a virtualenv of its own; `uv run` makes one. For 1.7B, the default,
the download is 3.4 GB, and the file 1.8 GB. FILE.Modelfile is for `ollama create`.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy the weights' bfloat16)
from huggingface_hub import hf_hub_download
from safetensors import safe_open

SIZES = ("135M", "360M", "1.7B")
# The model's own template drops the tools. llama.cpp learns the form of a call from this one.
TEMPLATE = r"""
{%- for message in messages %}
  {{- '<|im_start|>' + ('user' if message.role == 'tool' else message.role) + '\n' }}
  {{- message.content or '' }}
  {%- if loop.first and tools %}
    {{- '\n\nYou have access to the following tools:\n<tools>\n' }}
    {%- for tool in tools %}{{ tool.function | tojson }}{{ '\n' }}{% endfor %}
    {{- '</tools>\n\nThe output MUST strictly adhere to the following format, and NO other text ' }}
    {{- 'MUST be included.\n<tool_call>\n' }}
    {{- '{"name": "func_name", "arguments": {"argument1": "value1"}}\n</tool_call>' }}
  {%- endif %}
  {%- for call in message.tool_calls or [] %}
    {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
    {{- call.function.arguments | tojson }}{{ '}\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""
# The same in Go's syntax. Ollama learns the form of a call from the part that prints one.
OLLAMA_TEMPLATE = """
{{- range $i, $_ := .Messages }}<|im_start|>
{{- if eq .Role "tool" }}user{{ else }}{{ .Role }}{{ end }}
{{ .Content }}
{{- if and (eq $i 0) $.Tools }}

You have access to the following tools:
<tools>
{{ range $.Tools }}{{ json .Function }}
{{ end }}</tools>

The output MUST strictly adhere to the following format, and NO other text MUST be included.
<tool_call>
{"name": "func_name", "arguments": {"argument1": "value1"}}
</tool_call>
{{- end }}
{{- if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}
{{ end }}</tool_call>
{{- end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


def fetch_json(model: str, name: str) -> dict:
    return json.loads(Path(hf_hub_download(model, name)).read_bytes())


def add_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_chat_template(TEMPLATE)


def add_weights(writer: gguf.GGUFWriter, model: str, config: dict) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(hf_hub_download(model, "model.safetensors"), "numpy") as file:
        for name in file.offset_keys():
            weights = file.get_tensor(name).astype("float32")
            if "q_proj" in name or "k_proj" in name:
                # llama.cpp rotates neighbouring rows of a head; the original, its two halves.
                heads = config["num_attention_heads" if "q_proj" in name else "num_key_value_heads"]
                halves = weights.reshape(heads, 2, -1, weights.shape[1])
                weights = halves.swapaxes(1, 2).reshape(weights.shape)
            kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
            renamed = names.get_name(name, try_suffixes=[".weight"])
            writer.add_tensor(renamed, gguf.quantize(weights, kind), raw_dtype=kind)


if __name__ == "__main__":
    file, size = (*sys.argv[1:], "1.7B")[:2] if sys.argv[1:] else ("", "")
    if not file.endswith(".gguf") or size not in SIZES or len(sys.argv) > 3:
        sys.exit(__doc__)
    model, path = f"HuggingFaceTB/SmolLM2-{size}-Instruct", Path(file)
    writer, config = gguf.GGUFWriter(path, "llama"), fetch_json(model, "config.json")
    add_shape(writer, config)
    add_tokenizer(writer, fetch_json(model, "tokenizer.json"))
    add_weights(writer, model, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    recipe = f'FROM ./{path.name}\nTEMPLATE """{OLLAMA_TEMPLATE}"""\n'
    path.with_suffix(".Modelfile").write_text(recipe)
