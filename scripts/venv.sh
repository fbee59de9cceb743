# shellcheck shell=bash
# Python environments. FOLDER is a name under build/ and LOCK a name under requirements/.

# Where sandboxes see build/env.
readonly SANDBOX_ENV=/opt/warmcell/env

venv_inputs() {
    local lock=$1
    printf '%s\n' "$ROOT"
    "$PYTHON" -V
    sha256sum <"$ROOT/requirements/$lock.lock"
}

venv_is_current() {
    local folder=$1 lock=$2
    [[ -x $BUILD/$folder/bin/python ]] &&
        stamp_matches "$BUILD/$folder.stamp" "$(venv_inputs "$lock")"
}

venv_ensure() {
    local folder=$1 lock=$2
    local path=$BUILD/$folder
    if venv_is_current "$folder" "$lock"; then
        return
    fi
    "$PYTHON" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "$PYTHON must be Python 3.11 or later, as in Debian 12 and Ubuntu 24.04."

    say "installing requirements/$lock.lock into build/$folder"
    rm -rf -- "$path.stamp" "$path"
    "$PYTHON" -I -m venv "$path"
    "$path/bin/python" -I -m pip install --quiet --disable-pip-version-check --no-input --no-user \
        --no-compile --require-hashes --only-binary :all: -r "$ROOT/requirements/$lock.lock" ||
        die "pip could not install requirements/$lock.lock. It needs to reach PyPI, or a mirror" \
            "named in PIP_INDEX_URL."
    if [[ $folder == env ]]; then
        "$PYTHON" -I "$ROOT/scripts/relocate_venv.py" "$path"
        venv_compile "$path" -f -s "$path" -p "$SANDBOX_ENV"
    elif [[ $folder != tools ]]; then # The tests import little of what is in that one.
        venv_compile "$path"
    fi
    stamp_write "$path.stamp" "$(venv_inputs "$lock")"
}

# Byte-compiles on all cores, which pip does not, all but the libraries' own tests. Some packages
# ship files for other versions of Python, so a file that does not compile is no reason to stop.
venv_compile() {
    local path=$1
    "$PYTHON" -I -m compileall -q -j 0 --invalidation-mode timestamp -x '/site-packages/.*/tests/' \
        "${@:2}" "$path/lib" || (($? == 1))
}
