# shellcheck shell=bash
# The libFuzzer targets of tests/fuzz. What they find goes to build/fuzz-findings.

# fuzz_all FOLDER CORPUS FLAG...: runs the targets that were built in build/FOLDER. New inputs are
# added to a folder for each target under CORPUS.
fuzz_all() {
    local programs=build/$1/tests/fuzz corpus=$2 findings=$BUILD/fuzz-findings
    local seeds name log status=0
    for seeds in "$ROOT"/tests/fuzz/seeds/*; do
        name=${seeds##*/}
        log=$findings/$name.log
        mkdir -p "$corpus/$name" "$findings"
        if "$ROOT/$programs/fuzz-$name" -max_len=2048 -timeout=60 \
            "-artifact_prefix=$findings/$name-" "${@:3}" "$corpus/$name" "$seeds" >"$log" 2>&1; then
            say "$name: $(tail -n 1 "$log")"
        else
            tail -n 60 "$log" >&2
            say "$name: FAILED. To repeat it, give that input to $programs/fuzz-$name"
            status=1
        fi
    done
    return "$status"
}

# From the seeds alone, so that it does not depend on earlier runs.
fuzz_briefly() {
    rm -rf -- "$BUILD/fuzz-scratch"
    fuzz_all sanitize "$BUILD/fuzz-scratch" -seed=1 -runs=20000
}
