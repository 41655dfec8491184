# Sourced by the other scripts.
set -euo pipefail
shopt -s inherit_errexit

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ratelimiter

fail() {
    echo "$*" >&2
    exit 1
}

# cached NAME COMMAND...: prints the folder NAME of the cache, after `COMMAND... FOLDER` has filled it once.
cached() {
    local folder=$cache/$1
    shift
    if [ ! -e "$folder/.complete" ]; then
        mkdir -p "$(dirname "$folder")"
        exec 9>"$folder.lock"
        flock 9
        if [ ! -e "$folder/.complete" ]; then
            rm -rf "$folder"
            "$@" "$folder" >&2
            touch "$folder/.complete"
        fi
    fi
    echo "$folder"
}

# unpack_debian FOLDER SUITE PATTERN PACKAGE...: unpacks those of the packages and their dependencies that match,
# each as apt lists it: its name, and then its version and [architecture].
unpack_debian() {
    local folder=$1 suite=$2 pattern=$3 apt=$1/apt mirror deb
    shift 3
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [ -n "$mirror" ] || fail "apt knows no Debian mirror. Run 'apt-get update'."
    echo "Fetching packages of Debian $suite"
    mkdir -p "$apt"/{lists/partial,cache,debs,empty}
    touch "$apt/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$apt/sources.list"
    local private=(
        apt-get -qq -o Dir::State::Lists="$apt/lists" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt/cache"
        -o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts="$apt/empty"
        -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none
    )
    "${private[@]}" update --error-on=any
    "${private[@]}" install --simulate --no-install-recommends "$@" |
        sed -n 's/^Inst //p' | grep -E "$pattern" | cut -d' ' -f1 |
        (cd "$apt/debs" && xargs "${private[@]}" download)
    for deb in "$apt"/debs/*.deb; do
        dpkg -x "$deb" "$folder"
    done
    rm -rf "$apt"
}

# The library to load, install or package: EXTENSION, or else the release build.
extension() {
    local file=${EXTENSION:-${CARGO_TARGET_DIR:-$root/target}/release/libratelimiter.so}
    [ -f "$file" ] || fail "$file does not exist. Run make."
    realpath "$file"
}

php_config() {
    "${PHP_CONFIG:-php-config}" "$@"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}
