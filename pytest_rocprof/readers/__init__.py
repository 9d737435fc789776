"""Trace files, one module for each format. A file's content decides who reads it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import InputError
from ..hookspecs import hooks
from ..model.names import canonical
from ..model.trace import Trace
from .duplicates import without_duplicates
from .formats.rocprofv3.cut_lines import check_against_statistics
from .io.source import Source
from .protocol import Reader
from .ranges import call_times
from .validation import flag

__all__ = ["Progress", "numeric_order", "read_traces", "require_kernels", "require_traces"]

#: Called with the bytes read so far, and the bytes of all files.
Progress = Callable[[int, int], None]

#: What Python raises where a record lacks a field, or has one of another type.
_WRONG_LAYOUT = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


def read_traces(path: Path, progress: Progress | None = None, *, brief: bool = False) -> list[Trace]:
    """Read a file, or every trace under a folder, as one trace for each process.

    A folder with no trace file gives an empty list, and a process that ran no kernel a trace with no dispatches.
    A damaged file raises InputError, as does a named file of no known format. `brief` is that of `Source`.
    """
    try:
        named = not path.is_dir()
        files = [_plain_file(path)] if named else _files_under(path)
        report = _reporter(files, progress) if progress else None
        traces = [t for file in files for t in _read(Source(file, named=named, brief=brief, report=report))]
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror or error}.") from None
    return without_duplicates(traces)


def require_traces(traces: Sequence[Trace], path: object) -> None:
    if not traces:
        raise InputError(f"{path}: no trace files here, and so no kernels. Pass the folder that the profiler wrote to.")


def require_kernels(traces: Sequence[Trace], path: object) -> None:
    """An empty trace must not pass as a run that cost nothing."""
    require_traces(traces, path)
    if not any(len(trace.dispatches) or trace.totals for trace in traces):
        raise InputError(
            f"{path}: the trace holds no kernels. Record with kernel tracing on (rocprofv3 --kernel-trace), "
            "and check that the program ran on the GPU."
        )


def numeric_order(file: Path) -> str:
    """A sort key by which `pmc_2` comes before `pmc_10`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))


def _plain_file(path: Path) -> Path:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Traces are read more than once, so save it to a file first.")
    return path


def _files_under(folder: Path) -> list[Path]:
    """Hidden folders hold spool files."""

    def fail(error: OSError) -> None:
        raise error

    files = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(Path.is_file, files), key=numeric_order)


def _reporter(files: Sequence[Path], progress: Progress) -> Callable[[Path, float], None]:
    sizes = {file: file.stat().st_size for file in files}
    read: dict[Path, int] = {}
    done, total = 0, sum(sizes.values())

    def report(file: Path, share: float) -> None:
        nonlocal done, total
        if file not in sizes:
            sizes[file] = file.stat().st_size
            total += sizes[file]
        now = round(sizes[file] * min(share, 1))
        done += now - read.get(file, 0)
        read[file] = now
        progress(done, total)

    return report


def _read(source: Source) -> list[Trace]:
    readers: list[Reader] = [r for found in hooks(f"{__name__}.formats.builtin").rocprof_readers() for r in found]
    reader = next((reader for reader in readers if reader.accepts(source)), None)
    if reader is None:
        if not (source.named or source.looks_like_trace):
            return []
        if not source.head.strip():
            raise source.cut_short("it is empty, and so holds no kernels")
        known = "; ".join(reader.name for reader in readers)
        raise source.error(
            f"not a trace of a known format, or one that lacks a column or was cut short in its header. Known: {known}."
        )
    try:
        traces = reader.read(source)
    except _WRONG_LAYOUT as error:
        raise source.error(
            f"it starts like {reader.name}, but is damaged or of an unknown layout "
            f"({type(error).__name__}: {str(error)[:100]}). Copy it again, or record it in another format."
        ) from error
    source.progress(1)
    for trace in traces:
        _finish(trace, source)
    check_against_statistics(source, traces)
    return traces


def _finish(trace: Trace, source: Source) -> None:
    """What holds for every format, a third party's too."""
    table = trace.dispatches
    trace.source = str(source.path)
    table.kernels = [kernel._replace(name=_plain_name(kernel.name)) for kernel in table.kernels]
    trace.totals = [total._replace(name=_plain_name(total.name)) for total in trace.totals]
    flag(trace)
    if table.queued_ns is None and table.start_ns is not None:
        table.queued_ns = call_times(trace.calls, table.correlation, table.start_ns)


def _plain_name(name: str) -> str:
    """Text copied from a page or a spreadsheet may have no-break spaces."""
    return canonical(name.replace("\xa0", " ")) or "unnamed"
