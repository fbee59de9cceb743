# shellcheck shell=bash
# Meson builds. FOLDER is a name under build/.

readonly RELEASE_OPTIONS=(--buildtype=release)
readonly TEST_OPTIONS=(-Dtests=true -Dwerror=true)
# A warning that a newer compiler adds must not keep anyone from serving.
readonly PLAIN_OPTIONS=(-Dtests=false -Dwerror=false)

# What meson cannot follow by itself.
build_inputs() {
    printf '%s\n' "$ROOT"
    "$PYTHON" -VV
}

build_is_configured() {
    local path=$BUILD/$1
    [[ -f $path/build.ninja ]] && stamp_matches "$path/inputs.stamp" "$(build_inputs)"
}

build_is_current() {
    local folder=$1
    build_is_configured "$folder" &&
        [[ $(ninja -C "$BUILD/$folder" -n 2>/dev/null) == *"no work to do"* ]]
}

# build_configure FOLDER OPTION...
build_configure() {
    local folder=$1
    local path=$BUILD/$folder
    local -a options=("-Dpython=$PYTHON" "-Dpython_env=$BUILD/env" "${@:2}") again=()
    if ! build_is_configured "$folder"; then
        rm -rf -- "$path"
    elif stamp_matches "$path/options.stamp" "${options[*]}"; then
        return
    elif [[ ${options[*]} == *--native-file* ]]; then
        rm -rf -- "$path" # Meson reads that only the first time.
    else
        again=(--reconfigure)
        rm -f -- "$path/options.stamp"
    fi

    say "configuring build/$folder"
    local log
    log=$(meson setup "${again[@]}" "${options[@]}" "$path" "$ROOT" 2>&1) ||
        die "meson could not configure build/$folder:"$'\n'"$log"
    stamp_write "$path/inputs.stamp" "$(build_inputs)"
    stamp_write "$path/options.stamp" "${options[*]}"
}

build_compile() {
    local folder=$1
    if ! build_is_current "$folder"; then
        say "compiling build/$folder"
        nice ninja -C "$BUILD/$folder"
    fi
}

# build_sanitized FOLDER OPTIMIZATION TARGET...: with clang, under ASan and UBSan, and fit to fuzz.
# Without -Werror, because gcc is the compiler whose warnings the code is held to.
build_sanitized() {
    local folder=$1 optimization=$2
    build_configure "$folder" "--native-file=$ROOT/tests/fuzz/clang.ini" -Dtests=true \
        "-Doptimization=$optimization"
    say "compiling build/$folder"
    nice ninja -C "$BUILD/$folder" "${@:3}"
}

# Changing the options recompiles everything, so a folder that is configured for tests stays that
# way for as long as it compiles.
build_release() {
    if build_is_configured release &&
        grep -qsF -- "${TEST_OPTIONS[*]}" "$BUILD/release/options.stamp"; then
        build_compile release && return
        say "trying again without the tests and without -Werror"
    fi
    build_configure release "${RELEASE_OPTIONS[@]}" "${PLAIN_OPTIONS[@]}"
    build_compile release
}
