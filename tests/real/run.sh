#!/bin/sh
# Tests against real llama.cpp and Ollama servers. The first run fetches them, and a 270 MB
# model, into .cache/.
set -eu
cd "$(dirname "$0")/../.."
cache=$PWD/.cache/real
mkdir -p "$cache"

# Usage: install PACKAGE FOLDER VARIABLE
install() {
    if ! command -v micromamba >/dev/null; then
        echo "These tests get $1 from conda-forge with micromamba, which is not installed." >&2
        echo "Install it (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html)," >&2
        echo "or set $3 to the path of your own program." >&2
        exit 1
    fi
    [ "$(uname)" = Linux ] && build="$1=*=cpu*" || build=$1
    micromamba create --yes --quiet --prefix "$cache/$2" --channel conda-forge "$build"
}

LLAMA_SERVER=${LLAMA_SERVER:-$cache/llama/bin/llama-server}
[ -x "$LLAMA_SERVER" ] || install llama.cpp llama LLAMA_SERVER
OLLAMA=${OLLAMA:-$cache/ollama/bin/ollama}
[ -x "$OLLAMA" ] || install ollama ollama OLLAMA

SMALL_MODEL=$cache/small.gguf
if [ ! -f "$SMALL_MODEL" ]; then
    python -m venv --clear "$cache/convert"
    "$cache/convert/bin/pip" install --quiet gguf huggingface_hub ml_dtypes numpy safetensors
    HF_HUB_CACHE=$cache/convert/hub "$cache/convert/bin/python" tests/real/small_model.py "$SMALL_MODEL.part"
    mv "$SMALL_MODEL.part" "$SMALL_MODEL"
    rm -rf "$cache/convert"
fi

export LLAMA_SERVER OLLAMA SMALL_MODEL
exec nice python -m pytest tests/real/on_llama_cpp.py tests/real/on_ollama.py tests/real/in_the_web_app.py "$@"
