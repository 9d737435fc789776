"""The action's link to GitHub: step outputs, messages and the REST API. It needs only the standard library."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from http.client import HTTPException
from typing import Any, NoReturn, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

NO_REPORT = "## \u2757 The GPU gate left no report\n"
_PAGE_SIZE, _MOST_PAGES, _TIMEOUT_S = 100, 30, 30
_WAITS_S, _LONGEST_WAIT_S = (1, 3, 9, 27), 60
_Answer = TypeVar("_Answer")


class ApiError(Exception):
    """The message says what failed and what to do about it."""


def say(kind: str, message: str) -> None:
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{kind} title=pytest-rocprof::{escaped}", flush=True)


def stop(message: str) -> NoReturn:
    say("error", message)
    sys.exit(2)


def set_output(name: str, value: object) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        print(f"{name}={value}", file=file)


def as_failed(report: str, what_happened: str) -> str:
    """The report of a job that did not pass. If the gate itself found nothing wrong, that is no longer the headline."""
    headline, _, rest = report.partition("\n")
    if headline.startswith(("## \u274c", "## \u2757")):
        return f"{headline}\n\n{what_happened}\n{rest}"
    gate = headline.removeprefix("## ").removeprefix("\u2705 ")
    return f"## \u274c The job did not pass\n\n{what_happened} The gate's own result was: {gate}\n{rest}"


def with_retries(action: Callable[[], _Answer], permissions: str) -> _Answer:
    """Repeat an action from its start, with growing waits, while it fails in a way that may be temporary."""
    waits_s = list(_WAITS_S)
    while True:
        try:
            return action()
        except HTTPError as error:
            asked_s = error.headers.get("Retry-After", "")
            rate_limited = error.code == 429 or asked_s or error.headers.get("X-RateLimit-Remaining") == "0"
            if error.code < 500 and not rate_limited:
                advice = f" The job needs {permissions}." if error.code in (401, 403, 404) else ""
                raise ApiError(f"{error}.{advice}") from None
            failure = str(error)
        except (OSError, HTTPException, json.JSONDecodeError) as error:
            failure, asked_s = str(error), ""
        if not waits_s:
            raise ApiError(f"GitHub's API failed {len(_WAITS_S) + 1} times, last with {failure}. Run the job again.")
        wait_s = max(waits_s.pop(0), min(int(asked_s), _LONGEST_WAIT_S) if asked_s.isdecimal() else 0)
        print(f"GitHub's API failed with {failure}. Trying again in {wait_s} s.", flush=True)
        time.sleep(wait_s)


def call(method: str, path: str, body: object = None) -> Any:
    """`path` is below the repository's address."""
    url = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}"
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
    request = Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['GATE_TOKEN']}")
    with urlopen(request, timeout=_TIMEOUT_S) as response:
        return json.load(response)


def listing(path: str, key: str = "", **query: str) -> Iterator[Any]:
    """The items of every page. `key` names the list, where the answer is an object."""
    for page in range(1, _MOST_PAGES + 1):
        answer = call("GET", f"{path}?{urlencode({**query, 'per_page': _PAGE_SIZE, 'page': page})}")
        items = answer[key] if key else answer
        yield from items
        if len(items) < _PAGE_SIZE:
            return
