#!/usr/bin/env bash
# `install.sh URL DIR [TAG]` puts `quorate` in DIR, from the release whose files are at URL/TAG. It needs no Rust.
set -euo pipefail

die() { echo "install: $*" >&2 && exit 1; }
(($# == 2 || $# == 3)) || die "usage: install.sh URL DIR [TAG]"
# The action's own ref may be a commit or a branch, so the default tag is the version of the source around it.
tag=${3:-v$(sed -n 's/^version = "\(.*\)"$/\1/p' "$(dirname "$0")/../../../Cargo.toml")}
release=${1%/}/$tag
archive=quorate-$(uname -m)-linux.tar.gz
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for file in "$archive" "$archive.sha256"; do
  curl --fail --silent --show-error --location --max-time 600 --output "$work/$file" -- "$release/$file" ||
    die "cannot download $file from $release; is there such a release, for this platform?"
done
read -r wanted _ <"$work/$archive.sha256"
read -r found _ < <(sha256sum "$work/$archive")
[[ $found == "$wanted" ]] || die "the SHA-256 of $archive is $found, but the release says $wanted"

tar --extract --gzip --file "$work/$archive" -C "$work" quorate
"$work/quorate" --version || die "the program does not run on this machine"
install -D "$work/quorate" "$2/quorate"
