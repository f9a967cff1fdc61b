"""`morphlm check` as a Ray job. `docs/jobs.md` shows how to submit it."""

import sys

from morphlm.cli import main

if __name__ == "__main__":
    main(["check", *sys.argv[1:]])
