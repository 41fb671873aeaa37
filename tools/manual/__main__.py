"""Usage: python3 -m manual FOLDER COMMAND...

Writes stackfuse.1, stackfuse.bash and _stackfuse to the folder. The command runs the program.
"""
import sys
from pathlib import Path

from . import completion, help_text, man_page

folder = Path(sys.argv[1])
program = help_text.read(sys.argv[2:])
for name, write in (("stackfuse.1", man_page.write), ("stackfuse.bash", completion.for_bash),
                    ("_stackfuse", completion.for_zsh)):
    (folder / name).write_text(write(program), encoding="utf-8")
