# shellcheck shell=bash
# Runs checks, keeps what each prints in build/logs, and ends with what failed and why. A failure
# does not stop the later checks.

# The lines in which pytest, Check, the sanitizers, the compilers and the linters give a reason.
readonly REASON='^(FAILED|ERROR) |:[0-9]+:[EF]:|^SUMMARY: |: (runtime )?error[: ]|: FAILED'
readonly REASONS_SHOWN=12

failed_checks=()
declare -A background_checks=() # The titles, by process id.

log_of() {
    local title=$1
    mkdir -p "$BUILD/logs"
    printf '%s\n' "$BUILD/logs/${title//[^[:alnum:]]/-}.log"
}

# give_verdict TITLE STATUS [REMARK]
give_verdict() {
    local title=$1 status=$2
    if ((status == 0)); then
        say "$title: passed${3:+ $3}"
    else
        say "$title: FAILED"
        failed_checks+=("$title")
    fi
}

# check TITLE COMMAND...
check() {
    local title=$1 started=$SECONDS status=0
    say "$title"
    "${@:2}" 2>&1 | tee "$(log_of "$title")" || status=$?
    give_verdict "$title" "$status" "in $((SECONDS - started)) s"
}

# check_in_background TITLE COMMAND...: check_summary waits for it.
check_in_background() {
    local title=$1
    say "$title, in the background"
    # Without the trap, a background job ignores Ctrl-C.
    (trap 'exit 130' INT; "${@:2}") >"$(log_of "$title")" 2>&1 &
    background_checks[$!]=$title
    trap stop_background_checks EXIT
}

stop_background_checks() {
    local job
    for job in "${!background_checks[@]}"; do
        pkill -INT --parent "$job" || :
    done
}

finish_background_checks() {
    local job title status
    for job in "${!background_checks[@]}"; do
        title=${background_checks[$job]} status=0
        say "$title"
        wait "$job" || status=$?
        unset "background_checks[$job]"
        cat "$(log_of "$title")"
        give_verdict "$title" "$status"
    done
}

# If no line looks like a reason, the last ones have to do.
print_reasons() {
    local log=$1
    grep --text -E --max-count "$REASONS_SHOWN" "$REASON" "$log" || tail -n "$REASONS_SHOWN" "$log"
}

check_summary() {
    local title log
    finish_background_checks
    for title in "${failed_checks[@]}"; do
        log=$(log_of "$title")
        say "$title FAILED. All of its output is in ${log#"$ROOT"/}"
        print_reasons "$log" | sed 's/^/    /' >&2
    done
    ((${#failed_checks[@]} == 0)) || die "${#failed_checks[@]} of the checks failed"
    say "all checks passed in $((SECONDS / 60)) min $((SECONDS % 60)) s"
}
