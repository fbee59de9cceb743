# shellcheck shell=bash
# Chromium, for the tests and the benchmark. Ubuntu has it only as a snap, so there Playwright
# downloads its own into build/browsers.

export PLAYWRIGHT_BROWSERS_PATH=${PLAYWRIGHT_BROWSERS_PATH:-$BUILD/browsers}

# What that one links with.
readonly UBUNTU_BROWSER_PACKAGES=(
    libasound2t64 libatk-bridge2.0-0t64 libatk1.0-0t64 libatspi2.0-0t64 libcairo2 libcups2t64
    libdbus-1-3 libdrm2 libgbm1 libglib2.0-0t64 libnspr4 libnss3 libpango-1.0-0 libx11-6 libxcb1
    libxcomposite1 libxdamage1 libxext6 libxfixes3 libxkbcommon0 libxrandr2
)

# browser_ensure FOLDER: the Python environment under build/ that has Playwright.
browser_ensure() {
    local folder=$1
    [[ ! -x /usr/bin/chromium-headless-shell ]] || return 0
    if grep -qsE '^ID(_LIKE)?=.*ubuntu' /etc/os-release; then
        packages_install "${UBUNTU_BROWSER_PACKAGES[@]}"
    else
        packages_install chromium-headless-shell
    fi
    [[ ! -x /usr/bin/chromium-headless-shell ]] || return 0
    "$BUILD/$folder/bin/python" -m playwright install --only-shell chromium ||
        die "Playwright could not download Chromium. It needs to reach its own site, or a mirror" \
            "named in PLAYWRIGHT_DOWNLOAD_HOST."
}
