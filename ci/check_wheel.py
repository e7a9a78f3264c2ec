"""Usage: check_wheel.py WHEEL. A repaired Linux wheel holds all that users need, and no more."""

import re
import sys
import zipfile

ALLOWED = re.compile(
    r"mercer/([a-z_]+/)*\w+\.(py|pyi|cpython-\d+-\w+-linux-gnu\.so)"
    r"|mercer/(py\.typed|cython_api\.pxd)"
    r"|mercer\.libs/libg?omp-.*"
    r"|mercer-[^/]+\.dist-info/.*"
)
# This has nothing for Python code to call.
WITHOUT_STUBS = {"mercer/_engine/sources/special.pyi"}

with zipfile.ZipFile(sys.argv[1]) as wheel:
    names = {name for name in wheel.namelist() if not name.endswith("/")}
modules = [name.split(".")[0] for name in names if re.fullmatch(r"mercer/.*\.so", name)]
required = {"mercer/py.typed", "mercer/cython_api.pxd"} | {f"{module}.pyi" for module in modules}

faults = [f"stray: {name}" for name in sorted(names) if not ALLOWED.fullmatch(name)]
faults += [f"missing: {name}" for name in sorted(required - WITHOUT_STUBS - names)]
if not any(name.startswith("mercer.libs/") for name in names):
    faults.append("missing: the OpenMP runtime")
if faults:
    sys.exit("\n".join(faults))
print(f"The wheel has {len(modules)} extensions, their stubs and an OpenMP runtime.")
