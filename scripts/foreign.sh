# What the scripts that test a wheel on another system share. They source this from the project's root.

# install_wheel TARGET FOLDER PIP_OPTIONS...: build the wheel and the tests' probe modules, and install into FOLDER.
install_wheel() {
    local target=$1 site=$2 built="$PWD/build/foreign/$1"
    rm -rf "$built" "$site"
    make --silent "wheel-$target" WHEELS="$built"
    export BOXCULL_PROBES="$built/probes"
    .venv/bin/python -m tests.kernels.probes --target "$target" --out "$BOXCULL_PROBES"
    .venv/bin/pip install --quiet --no-warn-conflicts --target "$site" --only-binary :all: "${@:3}" \
        "$built"/*.whl --group test
}

# emulated_python PATH PYTHON QEMU...: write a launcher that is its own sys.executable, so that subprocesses work too.
emulated_python() {
    printf '#!/usr/bin/env bash\nexec %s-0 "$0" %q "$@"\n' "$(printf '%q ' "${@:3}")" "$2" >"$1"
    chmod +x "$1"
}

need() {
    command -v "$1" >/dev/null || { echo "$1 is missing: install $2 first" >&2; exit 1; }
}
