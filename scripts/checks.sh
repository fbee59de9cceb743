# shellcheck shell=bash
# The linters and the tests, run from the top of the checkout.

# The API tests spend about half of their time waiting, so this many keep two processors busy.
readonly PYTEST_WORKERS=4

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
        nice -n 19 xargs -0 --no-run-if-empty --max-args 4 --max-procs "$(nproc)" \
            clang-tidy --quiet -p "$BUILD/release" --extra-arg=-Wno-error \
            --extra-arg=-Wno-unknown-warning-option --extra-arg=-Qunused-arguments 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

# The *.sh files share their variables with ./run, so they are checked as parts of it.
lint_shell() {
    shellcheck --external-sources --check-sourced run .ci/run scripts/update-locks \
        tests/guest/init tests/guest/inside/launch deploy/install-* deploy/debian/{post,pre}*
}

# clang-tidy takes minutes, so it gets whatever time the other checks leave.
check_lint() {
    local tools=$BUILD/tools/bin
    check_in_background "clang-tidy" lint_c
    check "clang-format" lint_c_format
    check "ruff check" "$tools/ruff" check --no-cache
    check "ruff format" "$tools/ruff" format --no-cache --check
    check "mypy" "$tools/python" -m mypy
    check "mypy, the SDK" "$tools/python" -m mypy --config-file sdk/pyproject.toml
    check "shellcheck" lint_shell
    check "biome" web/node_modules/.bin/biome ci --error-on-warnings
    check "tsc" web/node_modules/.bin/tsc --project web
}

# The other run is on a disk. This one is in memory if there is room, which is a third cheaper.
test_units_sanitized() {
    local folder=${TMPDIR:-/tmp} free_mb
    free_mb=$(df --block-size=M --output=avail /dev/shm 2>/dev/null | tr -cd 0-9)
    ((${free_mb:-0} < 1024)) || folder=/dev/shm
    TMPDIR=$folder UBSAN_OPTIONS=print_stacktrace=1 "$BUILD/sanitize/tests/unit/unit-tests"
}

# The emulated guest's clock runs on while it waits for a processor. So the checks that need only
# one go first, and leave it the other.
check_all() {
    local -a pytest=("$BUILD/tools/bin/python" -m pytest)
    # This leaves the bytecode that the guest and each worker would otherwise make for themselves.
    "${pytest[@]}" --collect-only >/dev/null 2>&1 || :
    check_in_background "pytest on cgroup v2, under qemu" "${pytest[@]}" tests/guest
    check_lint
    check "unit tests" "$BUILD/release/tests/unit/unit-tests"
    check "unit tests under ASan and UBSan" test_units_sanitized
    check "fuzzing" fuzz_briefly
    check "pytest" "${pytest[@]}" --ignore=tests/guest --tb short --durations 10 \
        --numprocesses "$PYTEST_WORKERS" --dist loadscope --no-loadscope-reorder
}
