"""The stand-in's `rocprofv3`: it takes the flags of one release, and starts the program as that release does."""

import argparse
import json
import os
import subprocess
import sys
import time

FOLDER = sys.argv[1]
with open(os.path.join(FOLDER, "settings.json")) as file:
    SETTINGS = json.load(file)
RELEASE = tuple(map(int, SETTINGS["release"].split(".")))


def make_parser():
    parser = argparse.ArgumentParser(prog="rocprofv3", allow_abbrev=False)
    switches = ["--kernel-trace", "--marker-trace", "--memory-copy-trace", "--hip-trace", "--hsa-trace", "--stats"]
    switches += ["--sys-trace", "-M", "-T"]
    formats, format_flags, options = ["csv", "json", "pftrace"], ["--output-format"], []
    if RELEASE >= (6, 3):
        switches += ["--runtime-trace", "--kernel-rename"]
        options += ["--kernel-include-regex", "--kernel-exclude-regex"]
        formats.append("otf2")
        parser.add_argument("--pmc", nargs="*", action="append")
    if RELEASE >= (7, 0):
        switches += ["--version", "--selected-regions", "--disable-signal-handlers"]
        options += ["--agent-index", "--rocm-root"]
        formats.append("rocpd")
        format_flags.append("-f")
    for flag in switches:
        # Later releases let a switch take a value, and so swallow a word that follows it.
        how = {"nargs": "?", "const": True, "choices": ["true"]} if RELEASE >= (6, 3) else {"action": "store_true"}
        parser.add_argument(flag, **how)
    for flag in options:
        parser.add_argument(flag)
    parser.add_argument(*format_flags, nargs="+", choices=formats, default=["rocpd" if RELEASE >= (7, 0) else "csv"])
    parser.add_argument("-i", "--input")
    parser.add_argument("-d", "--output-directory", default=".")
    parser.add_argument("-o", "--output-file", default="%pid%" if RELEASE < (6, 3) else "%hostname%/%pid%")
    parser.set_defaults(pmc=None, version=False, kernel_exclude_regex=None)
    return parser


def passes(args):
    """Each run's subfolder and counters."""
    if args.input:
        with open(args.input) as file:
            groups = [line[4:].replace(",", " ").split() for line in file if line.startswith("pmc:")]
        return [(f"pmc_{number}", group) for number, group in enumerate(groups, 1)]
    if args.pmc and len(args.pmc) > 1 and RELEASE >= (7, 13):
        return [(f"pass_{number}", group) for number, group in enumerate(args.pmc, 1)]
    return [("", args.pmc[-1] if args.pmc else [])]


def environment(args, subfolder, counters):
    folder = os.path.abspath(os.path.join(args.output_directory, subfolder))
    job = {**SETTINGS, **vars(args), "output_directory": folder, "counters": counters}
    tool = os.path.join(FOLDER, "lib/librocprofiler-sdk-tool.so")
    return {**os.environ, "STANDIN_JOB": json.dumps(job), "ROCP_TOOL_LIBRARIES": tool}


def fail_early():
    if SETTINGS["fault"] == "abort_at_start":
        print("CommandLine Error: Option 'spirv-expand-step' registered more than once!", file=sys.stderr, flush=True)
        os.abort()
    if SETTINGS["fault"] == "hang_at_start":
        message = "Configuration request occurred outside of valid rocprofiler configuration period"
        print(message, file=sys.stderr, flush=True)
        time.sleep(600)


def main(words):
    split = words.index("--") if "--" in words else len(words)
    parser, command = make_parser(), words[split + 1 :]
    args = parser.parse_args(words[:split])
    if args.version:
        sdk = "1.0.0" if RELEASE == (7, 0) else "1.3.0"
        print(f"             version: {sdk}\n        rocm_version: {SETTINGS['release']}.0")
        return 0
    if not command:
        parser.error("no application provided")
    with open(os.path.join(FOLDER, "launches.jsonl"), "a") as log:
        log.write(json.dumps(words) + "\n")
    fail_early()
    runs = [environment(args, subfolder, counters) for subfolder, counters in passes(args)]
    if len(runs) == 1 and not (args.input and RELEASE == (6, 2)):
        os.execvpe(command[0], command, runs[0])
    return int(any(subprocess.run(command, env=run).returncode for run in runs))


sys.exit(main(sys.argv[2:]))
