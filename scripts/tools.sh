# Sourced by the scripts that set up other environments than .venv. They keep those in $tools, so
# that only their first run is slow. DUALSVM_TOOLS moves that folder.
tools=${DUALSVM_TOOLS:-$PWD/build/tools}
mkdir -p "$tools"
# The checkout's source must not take the place of the wheel that is being tested.
unset PYTHONPATH

# uv installs for any platform and any Python, and makes an isolated build environment at once.
[ -x "$tools/uv/bin/uv" ] || python3 -m pip install --quiet --target "$tools/uv" uv
export PATH=$tools/uv/bin:$PATH

# usage: install_debian_packages PACKAGE...
install_debian_packages() {
    if ! dpkg --status "$@" >/dev/null 2>&1; then
        apt-get update -qq
        apt-get install -y -qq --no-install-recommends "$@" >/dev/null
    fi
}

# usage: install_from_conda_forge FOLDER ARGUMENT...
install_from_conda_forge() {
    if ! command -v micromamba >/dev/null; then
        echo "This needs micromamba: https://mamba.readthedocs.io" >&2
        exit 1
    fi
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}
