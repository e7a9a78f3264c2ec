project(
  'mercer',
  'c',
  'cpp',
  'cython',
  version: '0.2.0',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'cpp_std=c++17', 'cython_language=cpp'],
)

py = import('python').find_installation(pure: false)
cpp = meson.get_compiler('cpp')
if cpp.get_id() == 'msvc'
  error('mercer needs the vector extensions of GCC or Clang. On Windows, build with clang-cl.')
endif
gnu_flag_prefix = cpp.get_argument_syntax() == 'msvc' ? '/clang:' : ''

openmp = dependency('openmp', language: 'cpp', required: get_option('openmp'))
summary('OpenMP', openmp.found() ? 'yes' : 'no: this build runs on one thread')

subdir('src/mercer')
