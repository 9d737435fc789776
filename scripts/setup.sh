# shellcheck shell=bash
# Shared by the scripts here and by .ci/run. Source it from the top of the checkout.

# Installs Debian or Ubuntu packages where that is possible without a password, and fails quietly elsewhere.
system_install() {
    local run=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    command -v apt-get >/dev/null || return 1
    if [ "$(id -u)" -ne 0 ]; then
        sudo -n true 2>/dev/null || return 1
        run=(sudo -n "${run[@]}")
    fi
    echo "Installing system packages: $*"
    local install=("${run[@]}" install -y --no-install-recommends "$@")
    "${install[@]}" >/dev/null 2>&1 || { "${run[@]}" update >/dev/null && "${install[@]}" >/dev/null; }
}

# PoCL runs OpenCL kernels on the CPU. Its wheel cannot compile for recent CPUs; the system's package can.
want_opencl() {
    compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null ||
        system_install pocl-opencl-icd ocl-icd-libopencl1 ||
        echo "No OpenCL driver, and none could be installed; going on without."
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
