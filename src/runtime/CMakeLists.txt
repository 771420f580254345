# The runtime: lib/libfluoro.a for executables, lib/libfluoro.so for preloading, and
# lib/fluoro/object.o for shared libraries.
set(lib "${PROJECT_BINARY_DIR}/lib")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(arch x86_64)
  # A program keeps its branch tracking and its shadow stack only if all of it is marked for them.
  # A later processor has general registers that the trampolines do not save.
  set(arch_options -fcf-protection=full -march=x86-64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(arch aarch64)
  # Outline atomics are calls into libgcc. A program keeps its branch protection only if all of it
  # has some, and x18 may hold its shadow call stack.
  set(arch_options -mno-outline-atomics -mbranch-protection=bti -ffixed-x18)
else()
  message(FATAL_ERROR "Fluoro's runtime does not support ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# Whatever flags the enclosing project has, the runtime is never instrumented, never calls libc
# behind our back, and leaves the vector registers alone, so that trampolines need not save them.
add_library(fluoro_runtime_flags INTERFACE)
target_link_libraries(fluoro_runtime_flags INTERFACE fluoro_flags)
target_compile_options(fluoro_runtime_flags INTERFACE
  -O2 -fPIC -fno-plt -fvisibility=hidden -ffreestanding -mgeneral-regs-only -fno-lto
  -ftls-model=initial-exec -fno-sanitize=all -fno-stack-protector -U_FORTIFY_SOURCE
  -fasynchronous-unwind-tables ${arch_options}
  $<$<C_COMPILER_ID:GNU>:-fno-tree-loop-distribute-patterns>)

file(GLOB sources CONFIGURE_DEPENDS os/*.c engine/*.c engine/*/*.c api/*.c xray/*.c link/start.c
  link/wrappers.c arch/*.c arch/${arch}/*.c arch/${arch}/*.S)
foreach(part engine static shared object)
  if(NOT part STREQUAL engine)
    set(sources link/${part}.c)
  endif()
  add_library(fluoro_${part}_code OBJECT ${sources})
  target_link_libraries(fluoro_${part}_code PRIVATE fluoro_runtime_flags)
endforeach()

# One object whose inner names are all local, so that none can clash with the program's. Its code has
# a section of its own, by which samples in it are known for overhead, also in a stripped program.
set(whole "${lib}/fluoro/runtime.o")
set(parts $<TARGET_OBJECTS:fluoro_engine_code> $<TARGET_OBJECTS:fluoro_static_code>)
add_custom_command(OUTPUT "${whole}"
  COMMAND "${CMAKE_LINKER}" -r -o "${whole}" ${parts}
  COMMAND "${CMAKE_OBJCOPY}" --localize-hidden --rename-section .text=.fluoro.text
    --rename-section .text.unlikely=.fluoro.text "${whole}"
  DEPENDS fluoro_engine_code fluoro_static_code ${parts}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(fluoro_static STATIC "${whole}")
set_target_properties(fluoro_static PROPERTIES
  OUTPUT_NAME fluoro LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY "${lib}")

# It starts before every other library, so that it can patch those before they run.
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/link/exports.map")
add_library(fluoro_shared SHARED
  $<TARGET_OBJECTS:fluoro_engine_code> $<TARGET_OBJECTS:fluoro_shared_code>)
target_link_options(fluoro_shared PRIVATE -fno-sanitize=all
  "LINKER:--version-script=${exports},-z,now,-z,initfirst,-z,nodelete,-z,defs")
set_target_properties(fluoro_shared PROPERTIES
  OUTPUT_NAME fluoro SOVERSION 1 LINK_DEPENDS "${exports}" LIBRARY_OUTPUT_DIRECTORY "${lib}")

add_custom_command(OUTPUT "${lib}/fluoro/object.o"
  COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_OBJECTS:fluoro_object_code> "${lib}/fluoro/object.o"
  DEPENDS fluoro_object_code $<TARGET_OBJECTS:fluoro_object_code> VERBATIM)
add_custom_target(fluoro_object ALL DEPENDS "${lib}/fluoro/object.o")

configure_file(link/exports.list "${lib}/fluoro/exports.list" COPYONLY)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}"
  "${PROJECT_SOURCE_DIR}/include/*.h")
foreach(header IN LISTS headers)
  configure_file("${PROJECT_SOURCE_DIR}/${header}" "${PROJECT_BINARY_DIR}/${header}" COPYONLY)
endforeach()

# The recorder runs this to learn what a probe costs.
add_executable(fluoro_calibrate calibrate/main.c calibrate/specimen_${arch}.S
  $<TARGET_OBJECTS:fluoro_engine_code> $<TARGET_OBJECTS:fluoro_static_code>)
target_link_libraries(fluoro_calibrate PRIVATE fluoro_runtime_flags)
target_link_options(fluoro_calibrate PRIVATE -fno-sanitize=all)
set_target_properties(fluoro_calibrate PROPERTIES
  OUTPUT_NAME calibrate RUNTIME_OUTPUT_DIRECTORY "${lib}/fluoro")
