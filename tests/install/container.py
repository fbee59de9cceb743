"""What Docker would ask of runc for the service in compose.yaml: its defaults, and our changes."""

import json

import yaml

from tests.api.harness import ROOT

DOCKER = ROOT / "deploy/docker"
SAFE = ["nosuid", "noexec", "nodev"]


def read_service():
    return yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]["warmcell"]


def mount(kind, destination, *options):
    return {"type": kind, "source": kind, "destination": destination, "options": options}


def runtime_spec(service, image):
    """For a bundle with the folders `rootfs` and `state`. It shares the machine's network."""
    options = dict(option.split("=") for option in service["security_opt"])
    uid, gid = map(int, image.settings["USER"].split(":"))
    assert service["cap_drop"] == ["ALL"] and "cap_add" not in service
    assert service["cgroup"] == "private" and options["apparmor"] == "unconfined"
    cgroups = "rw" if options.get("writable-cgroups") == "true" else "ro"
    linux = {
        "cgroupsPath": "system.slice:docker:warmcell",
        "namespaces": [{"type": kind} for kind in ("cgroup", "ipc", "mount", "pid", "uts")],
        "resources": {"devices": [{"allow": False, "access": "rwm"}]},
        "seccomp": json.loads((DOCKER / options["seccomp"]).read_text()),
    }
    if options.get("systempaths") != "unconfined":
        linux |= {"maskedPaths": ["/proc/kcore", "/proc/keys"], "readonlyPaths": ["/proc/sys"]}
    return {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs", "readonly": service["read_only"]},
        "process": {
            "args": image.command(),
            "cwd": "/",
            "env": ["PATH=/usr/local/bin:/usr/bin:/bin"],
            "user": {"uid": uid, "gid": gid},
            "capabilities": {"bounding": []},
            "noNewPrivileges": options["no-new-privileges"] == "true",
        },
        "mounts": [
            mount("proc", "/proc", *SAFE),
            mount("tmpfs", "/dev", "nosuid", "strictatime", "mode=755"),
            mount("devpts", "/dev/pts", "nosuid", "noexec", "newinstance", "ptmxmode=0666"),
            mount("tmpfs", "/dev/shm", *SAFE, "mode=1777"),
            mount("sysfs", "/sys", *SAFE, "ro"),
            mount("cgroup", "/sys/fs/cgroup", *SAFE, cgroups),
            *(mount("tmpfs", path, *SAFE) for path in service["tmpfs"]),
            mount("bind", service["volumes"][0].split(":")[1], "rbind") | {"source": "state"},
        ],
        "linux": linux,
    }
