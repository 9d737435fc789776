"""The examples' installs are not run. A project with a file named `broken` fails to build."""

import os
import sys

sys.exit(os.path.exists("broken"))
