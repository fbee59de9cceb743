# shellcheck shell=bash
# The Debian package: what `meson install` installs, with deploy/debian. Making it needs no root.

readonly DEB_PACKAGES=(dpkg-dev)
readonly DEB_STAGE=$BUILD/package/stage

# dpkg-shlibdeps runs only in something like a source package.
deb_libraries() (
    cd "$BUILD/package"
    mkdir -p debian
    : >debian/control
    dpkg-shlibdeps --warnings=0 -O "$DEB_STAGE"/usr/lib/warmcell/warmcell{,-sandbox,-kernel.so} |
        sed 's/^shlibs:Depends=//'
)

# The kernel and the wheels are made for one version of Python. The wheels expect libstdc++.
deb_depends() {
    local minor libraries
    minor=$("$PYTHON" -I -c 'import sys; print(sys.version_info.minor)')
    libraries=$(deb_libraries) || die "dpkg-shlibdeps could not tell which libraries are needed."
    printf '%s, ' "python3 (>= 3.$minor)" "python3 (<< 3.$((minor + 1)))" libstdc++6 passwd \
        "${SESSION_PACKAGES[@]}"
    printf '%s' "$libraries"
}

# As in Debian's own tools, DEBEMAIL may hold the name too.
deb_maintainer() {
    case ${DEBEMAIL:-} in
    *'<'*) printf '%s' "$DEBEMAIL" ;;
    *) printf '%s' "${DEBFULLNAME:-Built locally}${DEBEMAIL:+ <$DEBEMAIL>}" ;;
    esac
}

deb_describe() {
    local version depends
    version=$("$BUILD/package/warmcell" --version)
    depends=$(deb_depends)
    sed -e "s/@VERSION@/${version#warmcell }/" -e "s/@DEPENDS@/$depends/" \
        -e "s/@ARCHITECTURE@/$(dpkg --print-architecture)/" \
        -e "s/@SIZE@/$(du --summarize -k "$DEB_STAGE" | cut -f 1)/" "$ROOT/deploy/debian/control.in"
    printf 'Maintainer: %s\n' "$(deb_maintainer)"
}

deb_stage() {
    rm -rf -- "$DEB_STAGE"
    meson install --quiet --no-rebuild --strip -C "$BUILD/package" --destdir "$DEB_STAGE"
    gzip -9n "$DEB_STAGE/usr/share/man/man1/warmcell.1"
    install -D --target-directory "$DEB_STAGE/DEBIAN" "$ROOT"/deploy/debian/{postinst,prerm,postrm}
    deb_describe >"$DEB_STAGE/DEBIAN/control"
    echo /etc/warmcell/warmcell.conf >"$DEB_STAGE/DEBIAN/conffiles"
    (cd "$DEB_STAGE" && find usr -type f -print0 | xargs -0 md5sum >DEBIAN/md5sums)
}

# Leaves one package in build/dist.
deb_build() {
    build_configure package "${RELEASE_OPTIONS[@]}" "${PLAIN_OPTIONS[@]}" --prefix=/usr \
        -Dpython_env=/usr/lib/warmcell/env
    build_compile package
    say "packing build/dist"
    deb_stage
    rm -rf -- "$BUILD/dist"
    mkdir "$BUILD/dist"
    # That variable would change the files' times, and so put all bytecode out of date.
    env -u SOURCE_DATE_EPOCH nice dpkg-deb --root-owner-group -Zzstd -z3 \
        --build "$DEB_STAGE" "$BUILD/dist" >/dev/null
    rm -rf -- "$DEB_STAGE"
}
