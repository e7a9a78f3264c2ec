# Sourced by the scripts beside it. PYTHON names the interpreter, and CXX the compiler.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset PYTHONPATH  # it could hide the installed package behind the sources
python=${PYTHON:-python3}

# Makes an empty environment in the given folder, and puts it first on the PATH.
enter_new_venv() {
  "$python" -m venv --clear "$1"
  PATH="$(cd "$1" && pwd)/bin:$PATH"
}

# Sets $scratch to a folder outside the checkout, which lasts as long as the script.
make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}
