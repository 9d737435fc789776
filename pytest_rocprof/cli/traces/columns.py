"""The options that say how to read a table of timings."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...readers.timings import Columns


def add_columns(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a table of timings, in place of a trace")
    group.add_argument(
        "--key-column", action="append", default=[], metavar="NAME", help="a column that names a row; may be repeated"
    )
    group.add_argument(
        "--time-column", action="append", default=[], metavar="NAME", help="a column of times; may be repeated"
    )
    group.add_argument(
        "--time-unit", default="", metavar="UNIT", help="ns, us, ms, s or a rate such as GB/s (default: from the title)"
    )


def columns_of(args: argparse.Namespace) -> Columns | None:
    if not (args.key_column or args.time_column or args.time_unit):
        return None
    from ...readers.timings import Columns

    return Columns(tuple(dict.fromkeys(args.key_column)), tuple(dict.fromkeys(args.time_column)), args.time_unit)
