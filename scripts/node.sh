# shellcheck shell=bash
# The npm packages of tests/mcp, which go into build/node. After an edit of its package.json:
#   npm install --prefix tests/mcp --package-lock-only --omit-lockfile-registry-resolved

node_ensure() {
    local path=$BUILD/node inputs
    inputs=$(sha256sum <"$ROOT/tests/mcp/package-lock.json")
    if stamp_matches "$path/inputs.stamp" "$inputs"; then
        return
    fi
    say "installing tests/mcp/package-lock.json into build/node"
    rm -rf -- "$path"
    mkdir "$path"
    cp -- "$ROOT"/tests/mcp/package{,-lock}.json "$path"
    (cd "$path" && npm ci --ignore-scripts --no-audit --no-fund --loglevel error) ||
        die "npm could not install tests/mcp/package-lock.json. It needs to reach its registry," \
            "or a mirror named in NPM_CONFIG_REGISTRY."
    stamp_write "$path/inputs.stamp" "$inputs"
}
