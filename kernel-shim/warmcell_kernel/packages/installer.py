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
import textwrap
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
_TRIAL = Path("/tmp/trial")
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
    returning = {one.name: template[one.name] for one in wanted if _returns(one, template, own)}
    present = template | own | returning
    _check_names(index, (one.name for one in wanted if one.name not in present))

    preloaded = _preloaded(template)
    kept = own.keys() - returning.keys()
    new = _stage(index, [one.line for one in wanted], present, locked=lock_file is not None)
    if preloaded & (new.keys() | returning.keys()) and preloaded & (new.keys() | kept):
        if lock_file is None:
            new = _reconcile(index, wanted, present, preloaded, new)
        elif not _can_be_met(index, _pins(present | new, preloaded), present | new):
            raise InstallError(
                "the lock file replaces packages that kernels start with, and others of those "
                "would no longer work (see `stderr`). Lock versions of these too"
            )
    _check_names(index, new)

    changed = returning | new
    for name in changed.keys() & own.keys():
        _mark_removed(own[name])
    replaced = preloaded & (new.keys() | kept)
    if not _note_replaced(_pins(template, replaced)) and not changed:
        shutil.rmtree(_STAGED)
    _report(template | own, changed, preloaded)
    return _pins(changed, changed)


def _pins(versions: _Distributions, names: Iterable[str]) -> list[str]:
    return [f"{name}=={versions[name].version}" for name in sorted(names)]


def _returns(wanted: Wanted, template: _Distributions, own: _Distributions) -> bool:
    """Whether the session's copy should go, so that the template's is seen again."""
    if wanted.name not in template or wanted.name not in own:
        return False
    theirs, ours = template[wanted.name].version, own[wanted.name].version
    return wanted.accepts(theirs) and (ours == theirs or not wanted.accepts(ours))


def _check_names(index: Index, names: Iterable[str]) -> None:
    if index.names is None:
        return
    if refused := set(names).difference(map(canonicalize_name, index.names)):
        raise InstallError(
            f"the operator's list (allow_packages), which applies to dependencies too, lacks "
            f"{', '.join(sorted(refused))}"
        )


def _preloaded(template: _Distributions) -> set[str]:
    """This kernel has loaded what every kernel of the template has."""
    loaded = imports.loaded_files()
    return {name for name, distribution in template.items() if loaded & distribution.paths()}


def _reconcile(
    index: Index,
    wanted: list[Wanted],
    present: _Distributions,
    preloaded: set[str],
    new: dict[str, Distribution],
) -> dict[str, Distribution]:
    """No kernel starts unless what is preloaded works together, which uv would only warn of.

    If older versions of what is wanted can leave the rest alone, those are better.
    """
    lines = [one.line for one in wanted]
    unasked = preloaded - {one.name for one in wanted}
    if not _can_be_met(index, lines + _pins(present, unasked), present):
        lines += sorted(unasked)
    elif unasked & new.keys():
        lines += _pins(present, unasked)
    else:
        return new
    print("Choosing again, to suit the packages that kernels start with.", file=sys.stderr)
    return _stage(index, lines, present, locked=False)


def _note_replaced(pins: list[str]) -> bool:
    """Returns whether the note has changed. The server reads no more than its first 199 bytes."""
    text = textwrap.shorten(" ".join(pins), 199, placeholder="", break_on_hyphens=False)
    before, note = _BEFORE / imports.REPLACED_FILE, _STAGED / imports.REPLACED_FILE
    note.unlink(missing_ok=True)  # A wheel may have brought one.
    if text:
        note.write_text(text)
    else:
        note.symlink_to("removed")
    return text != (before.read_text() if before.exists() else "")


def _can_be_met(index: Index, lines: list[str], present: _Distributions) -> bool:
    _make_stubs(_TRIAL, present.values())
    trial = _run_uv(index, lines, ["--target", str(_TRIAL), "--dry-run"], subprocess.DEVNULL)
    return trial.returncode == 0


def _stage(
    index: Index, lines: list[str], present: _Distributions, locked: bool
) -> dict[str, Distribution]:
    _make_stubs(_STAGED, present.values())
    options = ["--target", str(_STAGED), *(["--require-hashes"] if locked else [])]
    done = _run_uv(index, lines, options)
    if done.returncode:
        raise InstallError("uv failed, and `stderr` says why")
    changes = json.loads(done.stdout)["changes"] if lines else []
    names = {canonicalize_name(one["name"]) for one in changes if one["action"] == "installed"}
    _remove_stubs()
    new = distributions.find(_STAGED)
    if differing := names ^ new.keys():  # A wheel chooses the name of its own folder.
        raise InstallError(f"a wheel's metadata is under another name: {sorted(differing)}")
    return new


def _make_stubs(folder: Path, present: Iterable[Distribution]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for distribution in present:
        stub = folder / distribution.info.name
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


def _run_uv(
    index: Index, lines: list[str], options: list[str], stderr: int | None = None
) -> subprocess.CompletedProcess[bytes]:
    if not _UV.exists():
        raise InstallError("the template's Python environment lacks uv; ask the operator to add it")
    command = [str(_UV), "pip", "install", "--no-config", "--no-progress", "--color=never"]
    command += ["--python", sys.executable, "--no-python-downloads", "--strict"]
    command += ["--output-format=json", "-r", "-"]
    command += ["--cache-dir", str(_CACHE), "--link-mode=hardlink", *options]
    command += [] if index.builds else ["--no-build"]
    env = os.environ | {
        "UV_DEFAULT_INDEX": f"operator={index.url}",
        "UV_CONCURRENT_DOWNLOADS": "8",
        "UV_CONCURRENT_INSTALLS": "4",
        "UV_HTTP_RETRIES": "1",
    }
    if index.user is not None:
        env["UV_INDEX_OPERATOR_USERNAME"] = index.user
        env["UV_INDEX_OPERATOR_PASSWORD"] = index.password or ""
    text = "".join(f"{line}\n" for line in lines).encode()
    return subprocess.run(
        command, input=text, env=env, stdout=subprocess.PIPE, stderr=stderr, check=False
    )


def _mark_removed(old: Distribution) -> None:
    for file in old.files():
        # The new version may have a file there, or on the way there.
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            (_STAGED / file).parent.mkdir(parents=True, exist_ok=True)
            (_STAGED / file).symlink_to("removed")


def _report(before: _Distributions, changed: _Distributions, preloaded: set[str]) -> None:
    if not changed:
        print("The session has all of that already.")
    for name, distribution in sorted(changed.items()):
        line = f"{name} {distribution.version}"
        if name in before:
            why = "Kernels start with it, so" if name in preloaded else "If that has been imported,"
            line += f" replaces {before[name].version}. {why} a kernel restart is needed."
        print(line)
