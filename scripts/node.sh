# shellcheck shell=bash
# npm packages, which go into node_modules beside their package.json, and the notebook's page.
# After an edit of a package.json, run scripts/update-locks.

readonly WEB_OUTPUT=$BUILD/release/warmcell-web

node_check() {
    local version
    version=$(node --version 2>/dev/null) || version=missing
    if [[ ! $version =~ ^v([0-9]+) ]] || ((BASH_REMATCH[1] < 18)); then
        die "Node 18 or later is needed, such as the packages nodejs and npm, but it is $version."
    fi
}

# node_ensure FOLDER [--omit=dev]: a whole install also does for one that omits.
node_ensure() {
    local folder=$1 choice=${2---include=dev}
    local stamp=$ROOT/$folder/node_modules/inputs.stamp lock
    lock=$(sha256sum <"$ROOT/$folder/package-lock.json")
    if stamp_matches "$stamp" "$lock $choice" || stamp_matches "$stamp" "$lock --include=dev"; then
        return
    fi
    node_check
    say "installing $folder/package-lock.json into $folder/node_modules"
    (cd "$ROOT/$folder" &&
        npm ci "$choice" --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error) ||
        die "npm could not install $folder/package-lock.json. It needs to reach its registry," \
            "or a mirror named in NPM_CONFIG_REGISTRY."
    stamp_write "$stamp" "$lock $choice"
}

node_ensure_all() {
    local lock folder
    for lock in "$ROOT"/{web,tests/*}/package-lock.json; do
        folder=${lock#"$ROOT"/}
        node_ensure "${folder%/*}"
    done
}

web_inputs() (
    cd "$ROOT/web" &&
        find . -name node_modules -prune -o -type f -print0 | LC_ALL=C sort --zero-terminated |
        xargs -0 sha256sum | sha256sum
)

web_is_current() {
    [[ -d $WEB_OUTPUT ]] && stamp_matches "$WEB_OUTPUT.stamp" "$(web_inputs)"
}

# After build/release has been configured, which may empty it.
web_build() {
    if web_is_current; then
        return
    fi
    local inputs
    inputs=$(web_inputs)
    node_ensure web --omit=dev
    say "building the notebook"
    node "$ROOT/web/build.js" "$WEB_OUTPUT" || die "the notebook could not be built."
    stamp_write "$WEB_OUTPUT.stamp" "$inputs"
}
