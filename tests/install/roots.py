"""Clean Debian root file systems, and a Dockerfile's steps carried out in them."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

SUITES = {"debian:12-slim": "bookworm"}
AUTHORITIES = "/etc/ssl/host-authorities.pem"

# Of the host's environment, only what leads to its mirrors.
PASSED_ON = ("http_proxy", "https_proxy", "no_proxy", "PIP_INDEX_URL", "NPM_CONFIG_REGISTRY")
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "PIP_CERT": AUTHORITIES,
    "NODE_EXTRA_CA_CERTS": AUTHORITIES,
} | {name: os.environ[name] for name in PASSED_ON if name in os.environ}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


@dataclass
class Root:
    path: Path
    settings: dict[str, str] = field(default_factory=dict)  # A Dockerfile's USER, CMD and so on.

    def run(self, script, binds=()):
        """The mounts are in a namespace of the script's own, and none outlives it."""
        steps = [["mount", "-t", "proc", "proc", f"{self.path}/proc"]]
        for source, target in [("/dev", "/dev"), *binds]:
            steps.append(["mkdir", "-p", f"{self.path}{target}"])
            steps.append(["mount", "--rbind", str(source), f"{self.path}{target}"])
        steps.append(["chroot", str(self.path), "sh", "-c", script])
        return run(
            *("unshare", "--mount", "--pid", "--fork", "--kill-child"),
            *("sh", "-ec", "\n".join(map(shlex.join, steps))),
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
        )

    def write(self, path, text):
        Path(f"{self.path}{path}").write_text(text)

    def command(self):
        return json.loads(self.settings["ENTRYPOINT"]) + json.loads(self.settings["CMD"])


def bootstrap(suite, path):
    run(
        *("unshare", "--mount", "mmdebstrap", "--quiet", "--variant=minbase"),
        *("--dpkgopt=force-unsafe-io", suite, path),
    )
    run("install", "-Dm644", "/etc/ssl/certs/ca-certificates.crt", f"{path}{AUTHORITIES}")


def instructions(dockerfile):
    for line in dockerfile.read_text().replace("\\\n", "").splitlines():
        if line and not line.startswith("#"):
            yield line.split(maxsplit=1)


def follow_dockerfile(dockerfile, context, folder):
    """Returns the stages by name. The one without a name is "image"."""
    stages = {}
    for word, rest in instructions(dockerfile):
        if word == "FROM":
            base, _, name = rest.partition(" AS ")
            suite, name = SUITES[base], name or "image"
            if not (folder / suite).exists():
                bootstrap(suite, folder / suite)
            stage = stages[name] = Root(folder / name)
            run("cp", "-a", folder / suite, stage.path)
        elif word == "COPY":
            source, target = rest.split()
            run("cp", "-aT", context / source, f"{stage.path}{target}")
        elif word == "RUN" and rest.startswith("--mount=type=bind,"):
            option, script = rest.split(maxsplit=1)
            mount = dict(pair.split("=") for pair in option.split(",")[1:])
            source = f"{stages[mount['from']].path}{mount['source']}"
            stage.run(script, [(source, mount["target"])])
        elif word == "RUN":
            stage.run(rest)
        else:
            assert word in ("USER", "VOLUME", "EXPOSE", "HEALTHCHECK", "ENTRYPOINT", "CMD"), word
            stage.settings[word] = rest
    return stages
