# No -ffast-math, which would turn on flush-to-zero for the whole process, and no -march=native.
simd_args = []
foreach flag : ['-O3', '-fno-math-errno', '-fno-trapping-math', '-ffp-contract=fast', '-Wno-psabi']
  simd_args += gnu_flag_prefix + flag
endforeach

instruction_sets = {'baseline': ['-DMERCER_BYTES=@0@'.format(get_option('baseline_bytes'))]}
if host_machine.cpu_family() == 'x86_64'
  avx2_args = ['-mavx2', '-mfma']
  instruction_sets += {
    'avx2': ['-DMERCER_BYTES=32', avx2_args],
    'avx512': ['-DMERCER_BYTES=64', avx2_args, '-mavx512f', '-mavx512dq', '-mavx512vl'],
  }
endif

simd_libraries = []
foreach isa, flags : instruction_sets
  simd_libraries += static_library(
    'loops_' + isa,
    'loops.cpp',
    cpp_args: [simd_args, flags, '-DMERCER_LOADER=mercer_load_' + isa],
    gnu_symbol_visibility: 'hidden',
  )
endforeach

simd = declare_dependency(sources: files('dispatch.cpp'), link_with: simd_libraries)
