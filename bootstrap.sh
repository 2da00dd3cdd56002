#!/usr/bin/env bash
# Installs what Quorate needs on Debian or Ubuntu, starts Docker if no daemon answers, then runs its arguments:
#
#   ./bootstrap.sh cargo run -- run --tag smoke
#   ./bootstrap.sh cargo test
set -euo pipefail

readonly RUST=1.95.0
readonly DOCKER_LOG=/var/log/quorate-dockerd.log
export PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:/usr/sbin:/sbin

say() { echo "bootstrap: $*" >&2; }
die() { say "$*" && exit 3; }
has() { command -v "$1" >/dev/null; }
as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    has sudo || die "this needs root, and there is no sudo: $*"
    sudo "$@"
  fi
}

# "Permission denied" counts: a daemon is there.
daemon_answers() {
  local said
  said=$(timeout 20 docker version --format '{{.Server.Version}}' 2>&1) || [[ $said == *"permission denied"* ]]
}

cargo_is_new_enough() {
  local found
  found=$(cargo --version 2>/dev/null | cut -d' ' -f2) &&
    [[ $(printf '%s\n' "$RUST" "$found" | sort -V | head -n1) == "$RUST" ]]
}

install_packages() {
  local packages=()
  { has cc && has c++ && has make; } || packages+=(build-essential)
  has protoc || packages+=(protobuf-compiler)
  [[ -e $(dirname "$(command -v protoc || echo /usr/bin/protoc)")/../include/google/protobuf/struct.proto ]] ||
    [[ -e /usr/include/google/protobuf/struct.proto ]] || packages+=(libprotobuf-dev)
  has mmdebstrap || packages+=(mmdebstrap)
  [[ -e /etc/ssl/certs/ca-certificates.crt ]] || packages+=(ca-certificates)
  local docker=()
  has dockerd || { has docker && daemon_answers; } || docker=(docker.io iptables)
  local rust=false
  cargo_is_new_enough || has rustup || rust=true
  if ((${#packages[@]} + ${#docker[@]} == 0)) && has docker && ! $rust; then return; fi

  has apt-get || die "install these with your package manager: ${packages[*]} ${docker[*]}, and Rust $RUST"
  # One unreachable third-party source is no reason to stop; the install says if a package is missing.
  as_root apt-get update -qq >&2 || true
  # From Debian 13 on, the client is a package of its own.
  if ! has docker && apt-cache show docker-cli >/dev/null 2>&1; then docker+=(docker-cli); fi
  if $rust; then
    apt-cache show rustup >/dev/null 2>&1 || die "this release has no rustup package; install Rust $RUST with rustup"
    packages+=(rustup)
  fi
  packages+=("${docker[@]}")
  say "installing ${packages[*]}"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
}

select_rust() {
  cargo_is_new_enough && return
  if ! rustup run "$RUST" cargo --version >/dev/null 2>&1; then
    say "installing Rust $RUST, beside any other toolchain"
    rustup toolchain install "$RUST" --no-self-update --profile minimal --component clippy,rustfmt >&2
  fi
  export RUSTUP_TOOLCHAIN=$RUST
}

# Prints the ID in a pid file if it is that of a live process of this name.
living() {
  local pid
  pid=$(as_root cat "$1" 2>/dev/null) && [[ $(cat "/proc/$pid/comm" 2>/dev/null) == "$2" ]] &&
    ! grep -q '^State:.Z' "/proc/$pid/status" && echo "$pid"
}

start_docker() {
  daemon_answers && return
  [[ -z ${DOCKER_HOST:-} ]] || die "no daemon answers at DOCKER_HOST=$DOCKER_HOST"
  if [[ -d /run/systemd/system ]]; then
    say "starting Docker with systemctl"
    as_root systemctl start docker
  elif ! living /var/run/docker.pid dockerd >/dev/null; then
    say "starting dockerd; its log is $DOCKER_LOG"
    # A daemon that was killed leaves pid files, and refuses to start if another process now has one of those IDs.
    as_root rm -f /var/run/docker.pid
    living /var/run/docker/containerd/containerd.pid containerd >/dev/null ||
      as_root rm -f /var/run/docker/containerd/containerd.pid
    # Labs use internal networks alone, so this daemon needs no default bridge, forwarding or NAT.
    as_root setsid -f sh -c "exec dockerd --bridge=none --ip-forward=false --ip-masq=false >>$DOCKER_LOG 2>&1 </dev/null"
  fi
  local deadline=$((SECONDS + 90))
  until daemon_answers; do
    ((SECONDS < deadline)) || die "Docker does not answer after 90 s; see $DOCKER_LOG or journalctl -u docker"
    sleep 0.2
  done
}

install_packages
select_rust
start_docker

if ((EUID != 0)) && ! docker version >/dev/null 2>&1; then
  user=$(id -un)
  if [[ " $(id -nG "$user") " != *" docker "* ]]; then
    say "adding $user to the docker group, whose members have root's powers on this machine"
    as_root usermod -aG docker "$user"
  fi
  # A new group takes effect at the next login, or through sg.
  if (($#)); then exec sg docker "exec $(printf "'%s' " "${@//\'/\'\\\'\'}")"; fi
fi
if (($#)); then exec "$@"; fi
