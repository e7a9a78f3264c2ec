numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()

# SciPy declares the width of its BLAS integers only from 1.18 on.
has_blas_int = run_command(
  py, '-c', '''
import importlib.resources as resources
print("blas_int" in (resources.files("scipy.linalg") / "cython_blas.pxd").read_text())''',
  check: true,
).stdout().strip() == 'True'
configure_file(
  input: 'blas_width.pxd.in',
  output: 'blas_width.pxd',
  configuration: {
    'IMPORT': has_blas_int ? 'from scipy.linalg.cython_blas cimport blas_int as scipy_int' : '',
    'TYPE': has_blas_int ? 'scipy_int' : 'int',
  },
)

core_cpp_args = ['-I' + numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION']
if openmp.found() and cpp.has_function('omp_pause_resource_all', dependencies: openmp)
  core_cpp_args += '-DMERCER_CAN_PAUSE'
endif
core_cython_args = [
  '-I', meson.project_source_root() / 'src',
  '-I', meson.current_build_dir(),
  '-X', 'boundscheck=False,wraparound=False,cdivision=True,auto_pickle=False,binding=False',
]

core_modules = [
  'adjacency',
  'blas',
  'brackets',
  'centering',
  'clusters',
  'coordinatewise',
  'counting',
  'dense',
  'driver',
  'factor',
  'formula',
  'heat',
  'interning',
  'perceptron',
  'product',
  'program',
  'simd',
  'source',
  'sparse',
  'special',
  'spectrum',
  'store',
  'strings',
  'subsequences',
  'subtrees',
  'tally',
  'triangle',
  'walks',
]
foreach name : core_modules
  py.extension_module(
    name,
    name + '.pyx',
    dependencies: {'simd': [simd], 'driver': [openmp]}.get(name, []),
    include_directories: include_directories('../_simd'),
    cpp_args: core_cpp_args,
    cython_args: core_cython_args,
    subdir: 'mercer/_core',
    install: true,
  )
endforeach
