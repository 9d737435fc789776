"""The action's link to GitHub: step outputs, messages and the REST API. It needs only the standard library."""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any, NoReturn
from urllib.parse import urlencode
from urllib.request import Request, urlopen

_PAGE_SIZE, _MOST_PAGES, _TIMEOUT_S = 100, 30, 30


def say(kind: str, message: str) -> None:
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{kind} title=pytest-rocprof::{escaped}", flush=True)


def stop(message: str) -> NoReturn:
    say("error", message)
    sys.exit(2)


def set_output(name: str, value: object) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        print(f"{name}={value}", file=file)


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
