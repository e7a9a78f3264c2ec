name: Test and build wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, ci/variant clang, ci/variant no-openmp, ci/variant 64-bytes]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: endsWith(matrix.command, 'clang')
        run: sudo apt-get update && sudo apt-get install -y clang libomp-dev
      - run: ${{ matrix.command }}

  conda:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        arguments: [mkl --with python=3.14, openblas-openmp --with python=3.13]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ci/conda ${{ matrix.arguments }}

  wheels:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2022]
    steps:
      - uses: actions/checkout@v4
      - if: runner.os == 'Windows'
        uses: ilammy/msvc-dev-cmd@v1 # the headers, libraries and linker that clang-cl uses
      - if: runner.os == 'macOS'
        name: Find Homebrew's OpenMP, which runs only on the system that it was built for
        run: |
          libomp=$(brew --prefix)/opt/libomp
          {
            echo "CPPFLAGS=-I$libomp/include"
            echo "LDFLAGS=-L$libomp/lib"
            echo "MACOSX_DEPLOYMENT_TARGET=15.0"
          } >> "$GITHUB_ENV"
      - run: pipx run cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
