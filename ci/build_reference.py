"""Print docs/reference.md, from the docstrings of the installed package."""

import inspect

import mercer

MODULES = [mercer, mercer.kernels, mercer.geometry, mercer.testing]


def signature(function):
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def own_methods(cls):
    """Those that a user calls. A kernel's are listed once, under Kernel."""
    if issubclass(cls, mercer.kernels.Kernel) and cls is not mercer.kernels.Kernel:
        owners = [cls]
        names = vars(cls).keys() - dir(mercer.kernels.Kernel)
    else:
        owners = [base for base in cls.__mro__ if base.__module__.startswith("mercer")]
        names = {name for owner in owners for name in vars(owner)}
    for name in sorted(names):
        method = getattr(cls, name)
        is_public = name == "__call__" or not name.startswith(("_", "set_"))
        if is_public and inspect.isfunction(method) and method.__doc__:
            yield name, method


print("# Reference\n\nBuilt from the docstrings by `python ci/build_reference.py`.")
for module in MODULES:
    print(f"\n## {module.__name__}")
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            continue
        parts = [(name, member), *(own_methods(member) if inspect.isclass(member) else [])]
        print(f"\n### {name}")
        for title, part in parts:
            print(f"\n`{title}{signature(part)}`\n\n```text\n{inspect.getdoc(part)}\n```")
