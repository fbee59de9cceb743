# shellcheck shell=bash
# System packages, by their Debian and Ubuntu names.

# Sessions see the host's /usr.
readonly SESSION_PACKAGES=(
    bash ca-certificates fonts-dejavu-core fonts-lohit-deva fonts-tlwg-loma-otf fonts-wqy-microhei
    git media-types python3-venv tzdata
)
SERVE_PACKAGES=(
    gcc libarchive-dev libc6-dev libcurl4-openssl-dev libjansson-dev libmicrohttpd-dev libseccomp-dev
    libsqlite3-dev libwslay-dev meson nettle-dev ninja-build pkg-config python3-dev zlib1g-dev
    "${SESSION_PACKAGES[@]}"
)
# To build the notebook. A Node from elsewhere has its own npm, and conflicts with this one.
command -v npm >/dev/null || SERVE_PACKAGES+=(nodejs npm)
readonly SERVE_PACKAGES
readonly FUZZ_PACKAGES=(check clang libclang-rt-dev)
TEST_PACKAGES=("${FUZZ_PACKAGES[@]}" clang-format clang-tidy curl e2fsprogs jq procps shellcheck)
TEST_PACKAGES+=(xfsprogs) # For a file system that has reflinks.
# For the tests that boot another kernel, which run only on x86-64.
[[ $HOSTTYPE != x86_64 ]] || TEST_PACKAGES+=(busybox-static cpio qemu-system-x86)
readonly TEST_PACKAGES
readonly INSTALL_TEST_PACKAGES=(e2fsprogs git mmdebstrap qemu-system-x86)

# Prints those of the arguments that are not installed, one on each line.
packages_missing() {
    local known package
    # dpkg-query fails if it has never heard of one of the names, and still lists the others.
    known=$(dpkg-query --show --showformat '${Package} ${db:Status-Status}\n' "$@" 2>/dev/null) || :
    for package; do
        grep -qxF "$package installed" <<<"$known" || printf '%s\n' "$package"
    done
}

packages_install() {
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian or Ubuntu; assuming that the equivalents of these are installed: $*"
        return
    fi

    local -a missing as_root=()
    mapfile -t missing < <(packages_missing "$@")
    ((${#missing[@]} > 0)) || return 0

    local remedy="Run this as root, then try again:
    apt-get update && apt-get install --no-install-recommends ${missing[*]}"
    if ((EUID == 0)); then
        say "installing missing system packages with apt-get: ${missing[*]}"
    elif command -v sudo >/dev/null; then
        say "using sudo to install missing system packages with apt-get: ${missing[*]}"
        as_root=(sudo)
        sudo true || die "sudo was refused. $remedy"
    else
        die "system packages are missing and there is no sudo. $remedy"
    fi

    # A new machine is often still running its own upgrades, so wait for dpkg's lock.
    local -a apt_get=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
        apt-get --quiet --yes --option DPkg::Lock::Timeout=300)
    # One unreachable third-party source fails the update, yet the install may not need it.
    "${apt_get[@]}" update </dev/null || say "apt-get update failed; using the lists at hand"
    "${apt_get[@]}" install --no-install-recommends "${missing[@]}" </dev/null ||
        die "the packages could not be installed. $remedy"
}

# packages_unpack PACKAGE PROGRAM TESTS: into build/PACKAGE, unless PROGRAM is there already.
packages_unpack() {
    local package=$1 program=$2 tests=$3
    [[ ! -x $BUILD/$package/$program ]] || return 0
    mkdir -p "$BUILD/$package"
    (cd "$BUILD/$package" && apt-get download -qq "$package" &&
        dpkg --extract "$package"_*.deb .) ||
        say "$package could not be fetched, so $tests will be skipped"
}

# Unpacked rather than installed, which would start a web server on port 80.
packages_unpack_nginx() {
    packages_unpack nginx usr/sbin/nginx "its test"
}

packages_unpack_promtool() {
    [[ ! -x $BUILD/prometheus/usr/bin/promtool ]] || return 0
    mkdir -p "$BUILD/prometheus"
    # Later releases have a package for it alone.
    (cd "$BUILD/prometheus" && { apt-get download -qq promtool 2>/dev/null ||
        apt-get download -qq prometheus; } &&
        dpkg --fsys-tarfile ./*.deb | tar --extract ./usr/bin/promtool) ||
        say "promtool could not be fetched, so its test will be skipped"
}

# With the libraries that it needs and this system lacks, behind a script that finds them.
packages_unpack_haproxy() (
    local folder=$BUILD/haproxy archive
    local -a needed
    [[ ! -x $folder/haproxy && ! -x /usr/sbin/haproxy ]] || return 0
    mkdir -p "$folder"
    cd "$folder" || return
    mapfile -t needed < <(apt-get install --simulate --no-install-recommends haproxy |
        awk '$1 == "Inst" { print $2 }')
    if ((${#needed[@]} == 0)) || ! apt-get download -qq "${needed[@]}"; then
        say "haproxy could not be fetched, so no cluster can be started"
        return
    fi
    for archive in ./*.deb; do
        dpkg --extract "$archive" .
    done
    cat >haproxy <<'END'
#!/bin/sh
here=$(dirname -- "$0")
LD_LIBRARY_PATH=$(echo "$here"/usr/lib/*-linux-*) exec "$here/usr/sbin/haproxy" "$@"
END
    chmod +x haproxy
)

# Debian has none.
packages_fetch_nomad() {
    [[ ! -x $BUILD/nomad/bin/nomad ]] && ! command -v nomad >/dev/null || return 0
    if ! command -v micromamba >/dev/null; then
        say "no cluster can be started without nomad, or a micromamba to fetch it with"
        return
    fi
    micromamba create --quiet --yes --root-prefix "$BUILD/cache/mamba" --prefix "$BUILD/nomad" \
        --override-channels --channel conda-forge nomad=1.11 ||
        say "nomad could not be fetched, so no cluster can be started"
}

packages_unpack_runsc() {
    packages_unpack runsc usr/bin/runsc "the tests of gVisor"
}
