# shellcheck shell=bash
# Linters and tests, run from the top of the checkout. A failure does not stop the later checks.

# The API tests spend about half of their time waiting, so this many keep two processors busy.
readonly PYTEST_WORKERS=4

failed_checks=()
declare -A background_pids=()

# check TITLE COMMAND...
check() {
    local title=$1 started=$SECONDS
    say "$title"
    if "${@:2}"; then
        say "$title: passed in $((SECONDS - started)) s"
    else
        say "$title: FAILED"
        failed_checks+=("$title")
    fi
}

check_summary() {
    if ((${#failed_checks[@]} > 0)); then
        die "these checks failed:$(printf '\n    %s' "${failed_checks[@]}")"
    fi
    say "all checks passed"
}

# Prints the project's files whose names match a pattern, each followed by a NUL.
find_sources() {
    find . \( -path ./build -o -name '.?*' -o -name node_modules \) -prune \
        -o -type f -name "$1" -print0
}

lint_c_format() {
    find_sources '*.[ch]' | xargs -0 --no-run-if-empty clang-format --dry-run -Werror
}

# The compile commands are gcc's, and clang does not know all of their flags. The count of warnings
# that clang-tidy prints for each file is of those it suppressed in system headers.
lint_c() {
    find_sources '*.c' |
        nice xargs -0 --no-run-if-empty --max-args 1 --max-procs 2 \
            clang-tidy --quiet -p "$BUILD/release" --extra-arg=-Wno-error \
            --extra-arg=-Wno-unknown-warning-option --extra-arg=-Qunused-arguments 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

# The *.sh files share their variables with ./run, so they are checked as parts of it.
lint_shell() {
    shellcheck --external-sources --check-sourced run .ci/run scripts/update-locks \
        tests/guest/init tests/guest/inside/launch deploy/install-* deploy/debian/{post,pre}*
}

check_lint() {
    local tools=$BUILD/tools/bin
    check "clang-format" lint_c_format
    check "clang-tidy" lint_c
    check "ruff check" "$tools/ruff" check --no-cache
    check "ruff format" "$tools/ruff" format --no-cache --check
    check "mypy" "$tools/python" -m mypy
    check "mypy, the SDK" "$tools/python" -m mypy --config-file sdk/pyproject.toml
    check "shellcheck" lint_shell
    check "biome" web/node_modules/.bin/biome ci --error-on-warnings
    check "tsc" web/node_modules/.bin/tsc --project web
}

# background_start NAME PROGRAM...: it has the terminal's process group, and so gets its Ctrl-C.
background_start() {
    env --default-signal=INT "${@:2}" >"$BUILD/$1.log" 2>&1 &
    background_pids[$1]=$!
    trap 'kill -INT "${background_pids[@]}" 2>/dev/null || :' EXIT
}

background_finish() {
    local name=$1 status=0
    wait "${background_pids[$name]}" || status=$?
    unset "background_pids[$name]"
    cat "$BUILD/$name.log"
    return "$status"
}

# The emulated guest keeps one processor busy for minutes, and its clock runs on while it waits for
# one. So it starts first, and the compilers and clang-tidy give way to it with nice.
guest_start() {
    background_start guest-tests "$BUILD/tools/bin/python" -m pytest tests/guest
}

check_tests() {
    # By default UBSan reports and carries on, and the test passes.
    background_start sanitized-tests UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
        "$BUILD/sanitize/tests/unit/unit-tests"
    check "unit tests" "$BUILD/release/tests/unit/unit-tests"
    check "fuzzing" fuzz_briefly
    check "pytest" "$BUILD/tools/bin/python" -m pytest --ignore=tests/guest \
        --numprocesses "$PYTEST_WORKERS" --dist loadfile --durations 10
    check "unit tests under ASan and UBSan" background_finish sanitized-tests
    check "pytest on cgroup v2, under qemu" background_finish guest-tests
}
