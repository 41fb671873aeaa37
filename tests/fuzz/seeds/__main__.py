"""Writes the fuzzers' seeds into FOLDER/TARGET/."""
import sys
from pathlib import Path

import batch_seeds
import elf_seeds
import import_seeds
import text_seeds

for module in batch_seeds, elf_seeds, import_seeds, text_seeds:
    for number, (target, contents) in enumerate(module.seeds()):
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_bytes(contents)
