# Sourced by the scripts that build or package the static binary. Sets $root, $version, $target,
# $architecture and $profile, and exports SOURCE_DATE_EPOCH.
#   TARGET         the Rust target (default: the host's); a musl target avoids glibc's LGPL
#   IMAGE_PROFILE  the cargo profile (default: release); `dev` compiles faster, for tests
#   STATIC_BINARY  a binary to package in place of building one
# shellcheck disable=SC2034

exit_with_error() {
    echo "$1" >&2
    exit 2
}

require_programs() {
    for program; do
        command -v "$program" >/dev/null || exit_with_error "$program is missing: install it"
    done
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
target_directory=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}")
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$root/Cargo.toml")
profile=${IMAGE_PROFILE:-release}
target=${TARGET:-$(rustc --print host-tuple)}
case $target in
    x86_64-*linux*) architecture=amd64 ;;
    aarch64-*linux*) architecture=arm64 ;;
    *) exit_with_error "unsupported target $target: set TARGET, or build the Containerfile" ;;
esac

# Every timestamp in the output is the commit's, so that two builds of one commit are identical.
if [ -z "${SOURCE_DATE_EPOCH:-}" ] && [ -e "$root/.git" ]; then
    SOURCE_DATE_EPOCH=$(git -C "$root" log -1 --format=%ct)
fi
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-0}
timestamp=$(date -u -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)

# Builds the static binary, and exports its path as STATIC_BINARY.
build_static_binary() {
    [ -z "${STATIC_BINARY:-}" ] || return 0
    local rust_flags=(-Ctarget-feature=+crt-static) cargo_home=${CARGO_HOME:-$HOME/.cargo} mapping
    for mapping in "$cargo_home=/cargo" "$(rustc --print sysroot)=/rust" "$root=/src" \
        "$target_directory=/target"; do
        rust_flags+=("--remap-path-prefix=$mapping")
    done
    # An explicit target keeps the Rust flags from applying to procedural macros.
    CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${rust_flags[*]}") \
        CFLAGS="'-ffile-prefix-map=$cargo_home=/cargo'" CC_SHELL_ESCAPED_FLAGS=1 \
        cargo build --manifest-path "$root/Cargo.toml" --package metal-csr-approver --locked \
        --profile "$profile" --target "$target" --target-dir "$target_directory" || return
    export STATIC_BINARY=$target_directory/$target/${profile/#dev/debug}/metal-csr-approver
}

# write_tar DIRECTORY MEMBER...: writes a tar to standard output that depends only on the members'
# names, contents and executable bits.
write_tar() {
    tar --create --format=gnu --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 \
        --numeric-owner --mode=a-s,u=rwX,go=rX --directory "$@"
}
