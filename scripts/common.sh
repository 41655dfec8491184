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
