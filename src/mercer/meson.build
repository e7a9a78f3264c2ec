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

subdir('_engine')

extensions = [
  '_data/adjacency',
  '_data/brackets',
  '_data/sequences',
  '_engine/blas',
  '_engine/counter',
  '_engine/driver',
  '_engine/interning',
  '_engine/jobs/centering',
  '_engine/jobs/cross_product',
  '_engine/jobs/factor',
  '_engine/jobs/kmeans',
  '_engine/jobs/product',
  '_engine/jobs/store',
  '_engine/jobs/store_results',
  '_engine/jobs/tally',
  '_engine/jobs/tridiagonal',
  '_engine/rates',
  '_engine/simd/loops',
  '_engine/source',
  '_engine/sources/coordinatewise',
  '_engine/sources/counting',
  '_engine/sources/dense',
  '_engine/sources/formula',
  '_engine/sources/heat',
  '_engine/sources/program',
  '_engine/sources/sparse',
  '_engine/sources/special',
  '_engine/sources/strings',
  '_engine/sources/subsequences',
  '_engine/sources/subtrees',
  '_engine/sources/triangle',
  '_engine/sources/walks',
  '_models/perceptron_steps',
  'cython_api',
]
fs = import('fs')
foreach path : extensions
  py.extension_module(
    fs.name(path),
    path + '.pyx',
    dependencies: {'_engine/simd/loops': [simd], '_engine/driver': [openmp]}.get(path, []),
    include_directories: include_directories('_engine', '_engine/simd', '_engine/sources'),
    cpp_args: engine_cpp_args,
    cython_args: engine_cython_args,
    subdir: fs.parent('mercer' / path),
    install: true,
  )
endforeach
