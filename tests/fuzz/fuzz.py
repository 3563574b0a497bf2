"""Runs one of `targets.TARGETS` under atheris: `fuzz.py TARGET CORPUS_FOLDER [libFuzzer's options]`."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["adapters", "controller"]):
    from tests.fuzz.targets import TARGETS

if __name__ == "__main__":
    target, seeds = TARGETS[sys.argv.pop(1)]
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_text(seed)
    atheris.Setup(sys.argv, lambda data: target(data.decode(errors="replace")))
    atheris.Fuzz()
