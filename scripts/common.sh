# shellcheck shell=bash
# What the scripts share: installing what is missing, and building. Where all is present, nothing
# here touches the network.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/opjudge
frameworks=$cache/frameworks
python=${OPJUDGE_PYTHON:-$frameworks/bin/python}
PATH=$cache/meson/bin:$PATH:$frameworks/bin

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
die() {
    say "$@"
    exit 2
}
has() { command -v "$1" >/dev/null; }

# Runs a command while no other script holds the lock of that name.
locked() (
    mkdir -p "$cache"
    exec 9>"$cache/$1.lock"
    flock 9
    "${@:2}"
)

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        die "this failed: $*"
    }
}

# By Debian's name, but however it was installed.
is_present() {
    case $1 in
    build-essential) has "${CC:-cc}" && has c++ ;;
    ninja-build) has ninja ;;
    libcjson-dev) pkg-config --exists libcjson ;;
    libopenblas-dev) pkg-config --exists openblas ;;
    libdlpack-dev) "${CC:-cc}" -E -include dlpack/dlpack.h -x c /dev/null ;;
    check) pkg-config --exists check ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    *) has "$1" ;;
    esac >/dev/null 2>&1
}

absent() {
    for package; do is_present "$package" || echo "$package"; done
}

apt_install() {
    local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
    mapfile -t missing < <(absent "$@")
    ((${#missing[@]})) || return 0
    has apt-get || die "please install what Debian calls: ${missing[*]}"
    if ((EUID != 0)); then
        has sudo || die "please run as root: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "installing with apt-get: ${missing[*]}"
    # One repository that is out of reach need not stop the install.
    "${apt[@]}" update >/dev/null || true
    quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

need_packages() {
    [[ -z $(absent "$@") ]] || locked apt apt_install "$@"
}

install_meson() {
    [[ $(meson --version) == 0.* ]] || return 0
    need_packages python3-venv
    say "installing Meson into $cache/meson, since the system's is older than 1.0"
    quietly python3 -m venv "$cache/meson"
    quietly "$cache/meson/bin/pip" install 'meson>=1,<2'
}

# With any further packages, so that there is one install.
need_build_tools() {
    need_packages build-essential pkg-config meson ninja-build libcjson-dev libdlpack-dev libopenblas-dev "$@"
    [[ $(meson --version) != 0.* ]] || locked meson install_meson
    hash -r
}

has_frameworks() {
    "$python" "$root/scripts/installed.py" "$root/scripts/requirements.txt" 2>/dev/null
}

pinned() {
    sed -n "s/^$1==//p" "$root/scripts/requirements.txt"
}

install_frameworks() {
    ! has_frameworks || return 0
    say "installing PyTorch, ONNX Runtime, Paddle and the test tools into $frameworks (about 3 GB)"
    if has micromamba; then
        quietly micromamba create -y -p "$frameworks" --override-channels -c conda-forge python=3.12 pip \
            numpy actionlint "pytorch-cpu=$(pinned torch)" "onnxruntime=$(pinned onnxruntime)" \
            "onnx=$(pinned onnx)"
    else
        need_packages python3-venv
        quietly python3 -m venv "$frameworks"
        # The build on PyPI, which the next step falls back on, brings gigabytes of CUDA with it.
        "$python" -m pip install -q --retries 1 --index-url https://download.pytorch.org/whl/cpu \
            "torch==$(pinned torch)" >/dev/null 2>&1 || say "PyTorch's CPU index is out of reach; using PyPI"
    fi
    quietly "$python" -m pip install --no-compile -r "$root/scripts/requirements.txt"
}

# An interpreter named by OPJUDGE_PYTHON is taken as it is.
need_frameworks() {
    [[ -n ${OPJUDGE_PYTHON:-} ]] || has_frameworks || locked frameworks install_frameworks
}

# configure FOLDER [OPTION...]; OPJUDGE_MESON_OPTIONS has further options.
configure() {
    local folder=$1 options
    read -ra options <<<"${*:2} ${OPJUDGE_MESON_OPTIONS:-}"
    if [[ ! -f $folder/build.ninja ]]; then
        quietly meson setup "$folder" "$root" "${options[@]}"
    elif ((${#options[@]})); then
        quietly meson configure "$folder" "${options[@]}"
    fi
}

# compile FOLDER [TARGET...]; a log gets the compiler's messages, but not a line for each file.
compile() {
    say "building in $1"
    if [[ -t 2 ]]; then
        ninja -C "$@" >&2
    else
        NINJA_STATUS='[ninja] ' ninja -C "$@" | sed '/^\[ninja\] /d; /^ninja: Entering/d' >&2
    fi
}
