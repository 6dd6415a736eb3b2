#!/bin/sh
# Tests this machine's GPU with Cameo, and times it. It needs a Vulkan driver and Python 3.10.
#   ./run --help
#   ./run exec COMMAND...   runs a command with the kit's programs and libraries in reach
set -eu
kit=$(dirname "$(readlink -f "$0")")
python=${PYTHON:-python3}
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
programs=$unpacked/bin libraries=$unpacked/lib
"$python" -W ignore -m tarfile -e "$kit/programs.tar.xz" "$programs"
"$python" -W ignore -m tarfile -e "$kit/libraries.tar.gz" "$libraries"

# The machine's own libraries come first: its driver and its Python were built for them.
known=$(PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null || true)
for library in "$libraries"/*; do
    case $known in *"	${library##*/} "*) rm "$library" ;; esac
done
export LD_LIBRARY_PATH="$programs:$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PATH="$programs:$PATH"

# Containers get NVIDIA's driver in a place where the loader does not look.
nvidia=/usr/local/nvidia/share
if [ -f $nvidia/vulkan/icd.d/nvidia_icd.json ] && [ -z "${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-}" ]; then
    export VK_DRIVER_FILES=$nvidia/vulkan/icd.d/nvidia_icd.json
    export __EGL_VENDOR_LIBRARY_FILENAMES=$nvidia/glvnd/egl_vendor.d/10_nvidia.json
fi

if [ "${1:-}" = exec ]; then
    shift
    "$@"
else
    "$python" -B "$kit/run.py" --programs "$programs" "$@"
fi
