"""What the plugin adds to a pytest session that does not use it.

python benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

PAIRS = 60


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_one.py").write_text("def test_one(): pass\n")
        # With bytecode cached, as in any installed environment.
        environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPYCACHEPREFIX": f"{folder}/.pyc"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)

        def ms(*options: str) -> float:
            start = time.perf_counter()
            command = [sys.executable, "-m", "pytest", *options]
            subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
            return (time.perf_counter() - start) * 1000

        pairs = [(ms(), ms("-p", "pytest_rocprof.plugin")) for _ in range(PAIRS + 1)][1:]
    without, added = median(pair[0] for pair in pairs), median(pair[1] - pair[0] for pair in pairs)
    print(f"pytest alone: {without:.0f} ms; the plugin adds {added:.1f} ms, a ratio of {1 + added / without:.3f}")


if __name__ == "__main__":
    main()
