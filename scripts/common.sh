# shellcheck shell=bash
# Messages, stamps and the set-up lock. Like the other *.sh files here, sourced by ./run.

# Messages go to stderr, so that stdout holds only what the command itself prints.
say() {
    printf 'run: %s\n' "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# A stamp is a file that holds the inputs of a finished step. It is written last, so a step that
# was interrupted has none and starts again.
stamp_matches() {
    local file=$1 inputs=$2
    [[ -f $file && $(<"$file") == "$inputs" ]]
}

stamp_write() {
    local file=$1 inputs=$2
    printf '%s\n' "$inputs" >"$file"
}

# side_by_side FUNCTION...: fails if any does, once all have ended.
side_by_side() {
    local step job status=0
    local -a jobs=()
    for step; do
        # Without the trap, a background job ignores Ctrl-C.
        (trap 'exit 130' INT; "$step") &
        jobs+=("$!")
    done
    for job in "${jobs[@]}"; do
        wait "$job" || status=$?
    done
    return "$status"
}

# Runs a step that writes to build/, one at a time across all callers. The subshell keeps the lock
# and the umask away from the server.
set_up() (
    # Sandboxes read build/ as another user.
    umask 022
    mkdir -p "$BUILD"
    exec 9>"$BUILD/.lock"
    if ! flock --nonblock 9; then
        say "waiting for another ./run to finish its set-up"
        flock 9
    fi
    "$@" >&2 9>&-
)
