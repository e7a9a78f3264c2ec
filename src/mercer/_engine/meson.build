subdir('simd')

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

engine_cpp_args = ['-I' + numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION']
if openmp.found() and cpp.has_function('omp_pause_resource_all', dependencies: openmp)
  engine_cpp_args += '-DMERCER_CAN_PAUSE'
endif
engine_cython_args = [
  '-I', meson.project_source_root() / 'src',
  '-I', meson.current_build_dir(),
  '-X', 'boundscheck=False,wraparound=False,cdivision=True,auto_pickle=False,binding=False',
]
