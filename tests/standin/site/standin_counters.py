"""The stand-in's counters. Its tables are kept apart from the package's on purpose, so that they can disagree."""

import os
import re
import sys
from collections import Counter
from pathlib import Path

SLOTS = {"SQ": 8, "L2": 4, "TCP": 4, "GRBM": 2, "TA": 2}
ANY, INSTINCT, RADEON, NOT_MI300 = "gfx", "gfx9", "gfx1", "gfx90a|gfx11"
#: The architectures that have a counter, and the hardware counters that it occupies.
KNOWN = {
    **{name: (ANY, name) for name in ("SQ_WAVES", "SQ_BUSY_CYCLES", "GRBM_COUNT", "GRBM_GUI_ACTIVE")},
    **{f"SQ_INSTS_{unit}": (ANY, f"SQ_{unit}") for unit in ("VALU", "SALU", "SMEM", "FLAT", "LDS", "GDS")},
    **{f"TCC_{name}{end}": (INSTINCT, f"L2_{name}") for name in ("HIT", "MISS", "REQ", "READ") for end in ("", "_sum")},
    **{f"GL2C_{name}{end}": (RADEON, f"L2_{name}") for name in ("HIT", "MISS") for end in ("", "_sum")},
    "GPU_UTIL": (ANY, "GRBM_COUNT GRBM_GUI_ACTIVE"),
    "GPUBusy": (NOT_MI300, "GRBM_COUNT GRBM_GUI_ACTIVE"),
    "MemUnitBusy": ("gfx90a|gfx1", "TA_BUSY GRBM_GUI_ACTIVE"),
    "L2CacheHit": ("gfx90a|gfx1", "L2_HIT L2_MISS"),
    "OccupancyPercent": (ANY, "SQ_WAVE_CYCLES GRBM_GUI_ACTIVE"),
    "VALUUtilization": (INSTINCT, "SQ_THREAD_CYCLES SQ_ACTIVE"),
    "VALUBusy": (INSTINCT, "SQ_ACTIVE GRBM_GUI_ACTIVE"),
    "FETCH_SIZE": (ANY, "L2_READ_32 L2_READ_64 L2_READ_128"),
    "WRITE_SIZE": ("gfx9|gfx110", "L2_WRITE L2_WRITE_64"),
}
#: Counters that came later: the name, the architectures, and the first release that has it there.
SINCE = [
    ("OccupancyPercent", ANY, (6, 3)),
    ("WRITE_SIZE", RADEON, (6, 3)),
    ("OccupancyPercent", "gfx115|gfx12", (7, 13)),
    ("SQ_INSTS_.*", "gfx115", (7, 13)),
    ("MemUnitBusy", "gfx12", (7, 13)),
]


def exists(name, architecture, release):
    number = tuple(map(int, release.split(".")))
    too_early = any(
        re.fullmatch(n, name) and re.match(where, architecture) and number < first for n, where, first in SINCE
    )
    return name in KNOWN and bool(re.match(KNOWN[name][0], architecture)) and not too_early


def collect(wanted, agent, release, given):
    """One dispatch's values. Like the real tool, it fails at the first kernel rather than at the start."""
    found = [name for name in wanted if exists(name, agent["name"], release)]
    if len(found) < len(wanted):
        os.write(2, b"Unable to find all counters\n")
        if release in ("6.2", "6.3"):
            os.abort()
    blocks = Counter(part.partition("_")[0] for part in {part for name in found for part in KNOWN[name][1].split()})
    if any(count > SLOTS[block] for block, count in blocks.items()):
        reason = "error code 38: Request exceeds the capabilities of the hardware to collect"
        print(f"Could not construct profile cfg failed with {reason}", file=sys.__stderr__, flush=True)
        os.abort()
    if found and agent["name"].startswith(RADEON):
        level = Path(agent["folder"], "power_dpm_force_performance_level").read_text().strip()
        if level != "profile_standard":
            return dict.fromkeys(found, 0)
    # ROCm 6.2 gives GPU_UTIL for each of an MI300's eight XCCs, and the file holds their sum.
    eightfold = {"GPU_UTIL": 8} if release == "6.2" and agent["name"] == "gfx942" else {}
    return {name: given.get(name, 50) * eightfold.get(name, 1) for name in found}
