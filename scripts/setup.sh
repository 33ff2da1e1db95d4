# Sourced by the other scripts: installs what is missing on Debian or Ubuntu.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/build/venv
python=$venv/bin/python

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu; assuming that these are installed: $*" >&2
    return
  fi
  local missing=() package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null || {
    echo "Cannot install them. hone needs Debian 12, Ubuntu 24.04 or later." >&2
    return 1
  }
}

unpack_package() {
  mkdir -p "$2"
  ((EUID != 0)) || apt-get -qq update
  (cd "$2" && apt-get -qq download "$1" && dpkg-deb --extract ./*.deb .)
}

# Installs into $venv, at the versions of scripts/constraints.txt.
install_python_packages() {
  install_packages python3 python3-venv
  [[ -x $venv/bin/python && -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --constraint "$root/scripts/constraints.txt" "$@"
}
