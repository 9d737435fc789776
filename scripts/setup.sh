# shellcheck shell=bash
# Shared by the scripts here and by .ci/run. Source it from the top of the checkout.

# Installs Debian or Ubuntu packages, after naming them. It returns 1, having changed nothing, where apt is absent,
# where it would need a password, or if NO_APT is set.
system_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    [ "$(id -u)" -eq 0 ] || apt=(sudo -n "${apt[@]}")
    if [ -n "${NO_APT:-}" ] || ! "${apt[@]}" --version >/dev/null 2>&1; then
        echo "Not installing these system packages: $*"
        return 1
    fi
    echo "About to install these system packages with apt: $*"
    echo "To go without them, set NO_APT=1."
    if [ -t 0 ]; then
        read -r -p "Install them? [Y/n] " answer
        [[ $answer != [nN]* ]] || return 1
    fi
    local install=("${apt[@]}" install -y --no-install-recommends "$@")
    "${install[@]}" >/dev/null 2>&1 || { "${apt[@]}" update >/dev/null && "${install[@]}" >/dev/null; }
}

# PoCL runs OpenCL kernels on the CPU. Its wheel cannot compile for recent CPUs; the system's package can.
want_opencl() {
    compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null ||
        system_install pocl-opencl-icd ocl-icd-libopencl1 ||
        echo "Going on without an OpenCL driver."
}

# Makes .venv, with the project and the given extras, and puts it on PATH.
python_environment() {
    local stamp=".venv/.installed-$1"
    if [ ! -x .venv/bin/pip ]; then
        "${PYTHON:-python3}" -m venv .venv || { system_install python3-venv && "${PYTHON:-python3}" -m venv .venv; }
    fi
    if ! cmp -s pyproject.toml "$stamp"; then
        echo "Installing pytest-rocprof[$1] into .venv"
        .venv/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[$1]"
        cp pyproject.toml "$stamp"
    fi
    PATH="$PWD/.venv/bin:$PATH"
}
