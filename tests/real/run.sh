#!/bin/sh
# Tests against llama.cpp's real server. The first run fetches it, and a 270 MB model, into .cache/.
set -eu
cd "$(dirname "$0")/../.."
cache=$PWD/.cache/real
mkdir -p "$cache"

LLAMA_SERVER=${LLAMA_SERVER:-$cache/llama/bin/llama-server}
if [ ! -x "$LLAMA_SERVER" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "These tests get llama.cpp from conda-forge with micromamba, which is not installed." >&2
        echo "Install it (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html)," >&2
        echo "or set LLAMA_SERVER to the path of your own llama-server." >&2
        exit 1
    fi
    [ "$(uname)" = Linux ] && build='llama.cpp=*=cpu*' || build=llama.cpp
    micromamba create --yes --quiet --prefix "$cache/llama" --channel conda-forge "$build"
fi

SMALL_MODEL=$cache/small.gguf
if [ ! -f "$SMALL_MODEL" ]; then
    python -m venv --clear "$cache/convert"
    "$cache/convert/bin/pip" install --quiet gguf huggingface_hub ml_dtypes numpy safetensors
    HF_HUB_CACHE=$cache/convert/hub "$cache/convert/bin/python" tests/real/small_model.py "$SMALL_MODEL.part"
    mv "$SMALL_MODEL.part" "$SMALL_MODEL"
    rm -rf "$cache/convert"
fi

export LLAMA_SERVER SMALL_MODEL
exec python -m pytest tests/real/on_llama_cpp.py "$@"
