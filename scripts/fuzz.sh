# shellcheck shell=bash
# The libFuzzer targets of tests/fuzz. What they find goes to build/fuzz-findings.

set_up_fuzzers() {
    # Without -Werror: gcc is the compiler whose warnings the code is held to.
    build_configure fuzz "${SANITIZE_OPTIONS[@]}" -Dtests=true \
        "--native-file=$ROOT/tests/fuzz/clang.ini"
    nice ninja -C "$BUILD/fuzz" fuzzers
}

# fuzz_all CORPUS FLAG...: new inputs are added to a folder for each target under CORPUS.
fuzz_all() {
    local corpus=$1 findings=$BUILD/fuzz-findings seeds name log status=0
    for seeds in "$ROOT"/tests/fuzz/seeds/*; do
        name=${seeds##*/}
        log=$findings/$name.log
        mkdir -p "$corpus/$name" "$findings"
        if "$BUILD/fuzz/tests/fuzz/fuzz-$name" -max_len=2048 -timeout=60 \
            "-artifact_prefix=$findings/$name-" "${@:2}" "$corpus/$name" "$seeds" >"$log" 2>&1; then
            say "$name: $(tail -n 1 "$log")"
        else
            tail -n 60 "$log" >&2
            say "$name: FAILED. To repeat it, give that input to build/fuzz/tests/fuzz/fuzz-$name"
            status=1
        fi
    done
    return "$status"
}

# From the seeds alone, so that it does not depend on earlier runs.
fuzz_briefly() {
    rm -rf -- "$BUILD/fuzz-scratch"
    fuzz_all "$BUILD/fuzz-scratch" -seed=1 -runs=20000
}
