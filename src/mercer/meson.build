# By pattern, as install_subdir would also take the caches and binaries of a used checkout.
python_sources = run_command(
  py, '-c', '''
import pathlib, sys
root = pathlib.Path(sys.argv[1])
for path in sorted([*root.rglob("*.py"), *root.rglob("*.pyi")]):
    print(path.relative_to(root).as_posix())''',
  meson.current_source_dir(),
  check: true,
).stdout().split()
py.install_sources(
  python_sources, 'py.typed', 'cython_api.pxd', subdir: 'mercer', preserve_path: true,
)

subdir('_simd')
subdir('_core')

py.extension_module(
  'cython_api',
  'cython_api.pyx',
  include_directories: include_directories('_simd'),
  cpp_args: core_cpp_args,
  cython_args: core_cython_args,
  subdir: 'mercer',
  install: true,
)
