"""Debian's kernel, unpacked under build/ and never installed, and an initramfs for it."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.api.harness import ROOT

CACHE = ROOT / "build/guest-kernel"

# Each after those that it needs. One that the package lacks is built in, or not needed.
MODULES = (
    *("virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci"),
    *("netfs", "fscache", "9pnet", "9pnet_virtio", "9p"),
    *("virtio_blk", "crc16", "crc32c_generic", "mbcache", "jbd2", "ext4"),
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, check=False, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stderr.decode(errors='replace')}"
    return done.stdout


def download(folder):
    depends = run("apt-cache", "depends", "linux-image-amd64").decode()
    package = re.search(r"linux-image-\d\S+", depends)
    assert package, "apt knows of no kernel; run `apt-get update` as root"
    run("apt-get", "download", package[0], cwd=folder)
    run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder / "package")
    return folder / "package"


def ensure_kernel():
    """Returns the kernel's image, which has the folder of modules beside it."""
    if not CACHE.exists():
        with tempfile.TemporaryDirectory(dir=CACHE.parent) as scratch:
            package = download(Path(scratch))
            kept = Path(scratch) / "kept"
            (kept / "modules").mkdir(parents=True)
            next(package.glob("boot/vmlinuz-*")).rename(kept / "vmlinuz")
            for order, name in enumerate(MODULES):
                for module in package.rglob(f"{name}.ko*"):
                    module.rename(kept / f"modules/{order:02}-{module.name}")
            kept.rename(CACHE)
    return CACHE / "vmlinuz"


def make_initramfs(folder):
    tree = folder / "initramfs"
    shutil.copytree(CACHE / "modules", tree / "modules")
    for name in ("bin", "dev"):
        (tree / name).mkdir()
    shutil.copy(shutil.which("busybox"), tree / "bin")
    shutil.copy(Path(__file__).with_name("init"), tree)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    archive = folder / "initramfs.cpio"
    archive.write_bytes(run("cpio", "--create", "--format=newc", input=names.encode(), cwd=tree))
    return archive
