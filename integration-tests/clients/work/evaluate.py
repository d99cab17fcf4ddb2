"""evaluate.py PROGRAM [ARGUMENT]...: runs PROGRAM, then answers each expression on standard input in JSON."""

import json
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # What the client prints goes to its log.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    del sys.argv[0]
    # Clients can send a function to their workers only if it belongs to the real __main__.
    exec(compile(Path(sys.argv[0]).read_text(), sys.argv[0], "exec"))  # noqa: S102
    for expression in sys.stdin:
        print(json.dumps(eval(expression), default=repr), file=answers, flush=True)
