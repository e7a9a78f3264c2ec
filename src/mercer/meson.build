install_subdir(
  '.',
  install_dir: py.get_install_dir() / 'mercer',
  strip_directory: true,
  exclude_directories: ['_core', '_simd'],
  exclude_files: ['meson.build'],
  install_tag: 'python-runtime',
)

subdir('_simd')
subdir('_core')
