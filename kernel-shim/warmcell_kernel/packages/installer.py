"""The chore of an installer's kernel: has uv put what a session lacks into a staging folder.

uv is told what the session has by stubs in that folder, which hold only metadata. It removes
those that it replaces, and what is left after the rest have gone is new. The server lays that over
the session's packages, as server/packages/site.h says.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from .. import imports
from . import distributions, requirements
from .distributions import Distribution
from .requirements import InstallError, Wanted

_BEFORE = Path("/opt/warmcell/packages/before")
_STAGED = Path("/tmp/staged")
_CACHE = Path("/tmp/cache")
_UV = Path(sys.prefix, "bin/uv")

_Distributions = Mapping[str, Distribution]


@dataclass(frozen=True)
class Index:
    url: str
    builds: bool
    user: str | None = None
    password: str | None = None
    names: list[str] | None = None


def install(index: Index, texts: list[str] | None, lock_file: str | None) -> list[str]:
    """Returns what it has staged, as NAME==VERSION."""
    if lock_file is not None:
        wanted = requirements.parse_lock_file(lock_file)
    else:
        wanted = [one for text in texts or () if (one := requirements.parse(text))]
    template = distributions.find(Path(imports.TEMPLATE_PACKAGES))
    own = distributions.find(_BEFORE)
    present = template | own
    _check_names(index, (one.name for one in wanted if one.name not in present))

    new = _stage(index, wanted, present, locked=lock_file is not None)
    if clash := _preloaded(template, new):
        # Older versions of what is wanted may do without that.
        pins = [
            Wanted(name, f"{name}=={template[name].version}")
            for name in _preloaded(template, template)
        ]
        refusal = _refuse_replacement(clash[0], template, new)
        if lock_file is not None:
            raise refusal
        try:
            new = _stage(index, wanted + pins, present, locked=False)
        except InstallError:
            raise refusal from None
    _check_names(index, new)

    for name in new.keys() & own.keys():
        _mark_removed(own[name])
    if not new:
        shutil.rmtree(_STAGED)
    _report(present, new)
    return [f"{name}=={new[name].version}" for name in sorted(new)]


def _check_names(index: Index, names: Iterable[str]) -> None:
    if index.names is None:
        return
    if refused := set(names).difference(map(canonicalize_name, index.names)):
        raise InstallError(
            f"the operator's list (allow_packages), which applies to dependencies too, lacks "
            f"{', '.join(sorted(refused))}"
        )


def _preloaded(template: _Distributions, among: Iterable[str]) -> list[str]:
    """This kernel has loaded what every kernel of the template has, and no restart undoes that."""
    loaded = imports.loaded_files()
    return sorted(name for name in template.keys() & among if loaded & template[name].paths())


def _refuse_replacement(name: str, template: _Distributions, new: _Distributions) -> InstallError:
    return InstallError(
        f"that needs {name} {new[name].version}, but every kernel of this template starts with "
        f"{name} {template[name].version} loaded, which cannot be replaced. Choose versions that "
        "work with it, or ask the operator for another template"
    )


def _stage(
    index: Index, wanted: list[Wanted], present: _Distributions, locked: bool
) -> _Distributions:
    shutil.rmtree(_STAGED, ignore_errors=True)
    _make_stubs(present.values())
    names = _run_uv(index, wanted, locked)
    _remove_stubs()
    new = distributions.find(_STAGED)
    if differing := names ^ new.keys():  # A wheel chooses the name of its own folder.
        raise InstallError(f"a wheel's metadata is under another name: {sorted(differing)}")
    return new


def _make_stubs(present: Iterable[Distribution]) -> None:
    _STAGED.mkdir()
    for distribution in present:
        stub = _STAGED / distribution.info.name
        stub.mkdir()
        for name in "METADATA", "WHEEL":
            (stub / name).symlink_to(distribution.info / name)
        names = "METADATA", "WHEEL", "RECORD"
        (stub / "RECORD").write_text("".join(f"{stub.name}/{name},,\n" for name in names))


def _remove_stubs() -> None:
    """No wheel can pass for one, because uv unpacks no symbolic link."""
    for info in _STAGED.glob("*.dist-info"):
        if (info / "METADATA").is_symlink():
            shutil.rmtree(info)
    (_STAGED / ".lock").unlink(missing_ok=True)


def _run_uv(index: Index, wanted: list[Wanted], locked: bool) -> set[str]:
    """Returns the names of what it has installed."""
    if not _UV.exists():
        raise InstallError("the template's Python environment lacks uv; ask the operator to add it")
    command = [str(_UV), "pip", "install", "--no-config", "--no-progress", "--color=never"]
    command += ["--python", sys.executable, "--no-python-downloads", "--strict"]
    command += ["--output-format=json", "-r", "-"]
    command += ["--target", str(_STAGED), "--cache-dir", str(_CACHE), "--link-mode=hardlink"]
    command += [] if index.builds else ["--no-build"]
    command += ["--require-hashes"] if locked else []
    env = os.environ | {
        "UV_DEFAULT_INDEX": f"operator={index.url}",
        "UV_CONCURRENT_DOWNLOADS": "8",
        "UV_CONCURRENT_INSTALLS": "4",
        "UV_HTTP_RETRIES": "1",
    }
    if index.user is not None:
        env["UV_INDEX_OPERATOR_USERNAME"] = index.user
        env["UV_INDEX_OPERATOR_PASSWORD"] = index.password or ""
    lines = "".join(f"{one.line}\n" for one in wanted).encode()
    done = subprocess.run(command, input=lines, env=env, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise InstallError("uv failed, and `stderr` says why")
    changes = json.loads(done.stdout)["changes"] if wanted else []
    return {canonicalize_name(one["name"]) for one in changes if one["action"] == "installed"}


def _mark_removed(old: Distribution) -> None:
    for file in old.files():
        # The new version may have a file there, or on the way there.
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            (_STAGED / file).parent.mkdir(parents=True, exist_ok=True)
            (_STAGED / file).symlink_to("removed")


def _report(present: _Distributions, new: _Distributions) -> None:
    if not new:
        print("The session has all of that already.")
    for name, distribution in sorted(new.items()):
        line = f"{name} {distribution.version}"
        if name in present:
            line += (
                f" replaces {present[name].version}. If that has been imported, a kernel restart "
                "is needed."
            )
        print(line)
