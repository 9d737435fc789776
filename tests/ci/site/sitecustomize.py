"""Hands the pytest and rocprof-gate commands of the CI scripts to tests/fork_server.py, which starts them faster."""

import os
import sys

_words = sys.orig_argv[1:] or [""]
if _words[0].endswith("/rocprof-gate"):
    _words[:1] = ["-m", "pytest_rocprof"]
if _words[:2] in (["-m", "pytest"], ["-m", "pytest_rocprof"]):
    import json

    _server, _own = f"/proc/{os.environ['FORK_SERVER']}/fd", f"/proc/{os.getpid()}/fd"
    with open(f"{_server}/0", "w") as requests, open(f"{_server}/1") as answers:
        _request = [_words, os.getcwd(), dict(os.environ), f"{_own}/1", f"{_own}/2", 300]
        print(json.dumps(_request), file=requests, flush=True)
        os._exit(int(answers.readline()))
