"""Write SmolLM2-135M-Instruct as a GGUF file for llama.cpp and Ollama. Usage: small_model.py OUT

The model is far too small to work well in a team. That is its use: behind a real
OpenAI-compatible server it gives real streams, usage figures, errors and bad answers.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (lets numpy read bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"


def interleave_rotary_halves(weight: np.ndarray, heads: int) -> np.ndarray:
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


folder = Path(snapshot_download(REPO, allow_patterns=["*.json", "*.safetensors", "*.txt"]))
config = json.loads((folder / "config.json").read_text())
tokenizer = json.loads((folder / "tokenizer.json").read_text())
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

out = gguf.GGUFWriter(sys.argv[1], "llama")
out.add_block_count(config["num_hidden_layers"])
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(heads["q_proj"])
out.add_head_count_kv(heads["k_proj"])
out.add_rope_freq_base(config["rope_theta"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])

vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"]}
kinds = gguf.TokenType
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(vocabulary)
out.add_token_types([kinds.CONTROL if token in special else kinds.NORMAL for token in vocabulary])
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weight in load_file(folder / "model.safetensors").items():
    if count := heads.get(name.split(".")[-2]):
        weight = interleave_rotary_halves(weight, count)
    precision = np.float16 if weight.ndim == 2 else np.float32
    out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.astype(precision))

out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
