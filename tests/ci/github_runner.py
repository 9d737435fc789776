"""Enough of a GitHub runner to run a composite action: its scripts for real, its artifacts in a folder."""

import json
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

yaml = pytest.importorskip("yaml")
GITHUB = Path(__file__).parents[2] / "ci" / "github"
REPOSITORY, TOKEN = "team/kernels", "token-for-the-stand-in"
PULL_REQUEST = {"pull_request": {"number": 7, "head": {"sha": "abc", "repo": {"full_name": REPOSITORY}}}}
_TOKENS = re.compile(r"'[^']*'|&&|\|\||!(?!=)|\b(?:inputs|github|steps|runner)(?:\.[\w-]+)+")
_FUNCTIONS = {"cancelled": lambda: False, "fromJSON": json.loads, "contains": lambda items, item: item in items}


class Job(NamedTuple):
    status: int
    log: str
    summary: str


def evaluate(expression, context):
    def translate(match):
        if match[0] in ("&&", "||", "!") or match[0][0] == "'":
            return {"&&": " and ", "||": " or ", "!": " not "}.get(match[0], match[0])
        value = context
        for key in match[0].split("."):
            value = value.get(key, {})
        return repr(value or "")

    return eval(_TOKENS.sub(translate, expression).strip(), dict(_FUNCTIONS))


def expand(text, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: str(evaluate(match[1], context)), str(text))


class Runner:
    def __init__(self, repository, api):
        self.repository, self.api, self.temp = repository, api, repository.path.parent / "runner"
        self.temp.mkdir()

    def artifact(self, name, run_id=1):
        return self.temp / "artifacts" / str(run_id) / name

    def run(self, inputs=(), *, action=GITHUB, event_name="pull_request", event=PULL_REQUEST, run_id=1):
        spec = yaml.safe_load((action / "action.yml").read_text())
        event = {"repository": {"default_branch": "main"}, **event}
        context = {"github": {"event_name": event_name, "event": event, "token": TOKEN}, "steps": {}}
        context["runner"] = {"temp": str(self.temp)}
        assert dict(inputs).keys() <= spec["inputs"].keys()
        context["inputs"] = {name: expand(each["default"], context) for name, each in spec["inputs"].items()}
        context["inputs"].update(inputs)
        (self.temp / "event").write_text(json.dumps(event))
        (self.temp / "summary").write_text("")
        status, log = 0, ""
        for step in spec["runs"]["steps"]:
            condition = step.get("if", "True").removeprefix("${{").removesuffix("}}")
            if (not status or "cancelled()" in condition) and evaluate(condition, context):
                code, text = (
                    self._script(step, context, action, run_id) if "run" in step else self._use(step, context, run_id)
                )
                status, log = status or (0 if step.get("continue-on-error") else code), log + text
        return Job(status, log, (self.temp / "summary").read_text())

    def _script(self, step, context, action, run_id):
        assert "${{" not in step["run"], "an expression in a script would be run as code"
        (self.temp / "output").write_text("")
        environment = {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": str(action),
            "GITHUB_API_URL": self.api.url,
            "GITHUB_SERVER_URL": self.api.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": str(run_id),
            "GITHUB_WORKSPACE": str(self.repository.path),
            "GITHUB_EVENT_PATH": str(self.temp / "event"),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary"),
            **{name: expand(value, context) for name, value in step["env"].items()},
        }
        done = self.repository.shell(step["run"], environment, expand(step.get("working-directory", "."), context))
        outputs = dict(line.split("=", 1) for line in (self.temp / "output").read_text().splitlines())
        context["steps"][step.get("id")] = {"outputs": outputs}
        return done.returncode, done.stdout

    def _use(self, step, context, run_id):
        given = {name: expand(value, context) for name, value in step["with"].items()}
        path, stored = self.repository.path / given["path"], self.artifact(given["name"], given.get("run-id", run_id))
        source, target = (path, stored) if step["uses"].startswith("actions/upload-artifact@") else (stored, path)
        if not source.exists():
            return 1, f"{step['uses']} found no {source}\n"
        target.mkdir(parents=True, exist_ok=True)
        for file in source.iterdir() if source.is_dir() else [source]:
            shutil.copy(file, target)
        return 0, ""
