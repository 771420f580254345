# The runtime for AArch64 programs that are built on x86-64, as a build of its own under aarch64/.
# What `fluoro cc` links is copied to lib/fluoro/aarch64/.
find_program(FLUORO_AARCH64_GCC aarch64-linux-gnu-gcc)
find_program(FLUORO_AARCH64_CLANG NAMES clang clang-22 clang-19 clang-14)
find_program(FLUORO_AARCH64_LINKER aarch64-linux-gnu-ld)
find_program(FLUORO_AARCH64_OBJCOPY aarch64-linux-gnu-objcopy)
if(FLUORO_AARCH64_GCC)
  set(compiler "-DCMAKE_C_COMPILER=${FLUORO_AARCH64_GCC}")
else()
  set(compiler "-DCMAKE_C_COMPILER=${FLUORO_AARCH64_CLANG}"
    -DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu -DCMAKE_ASM_COMPILER_TARGET=aarch64-linux-gnu)
endif()

# A cross compiler can be installed without the libraries that it needs.
set(links 1)
set(folder "${PROJECT_BINARY_DIR}/aarch64")
if(FLUORO_AARCH64_LINKER AND FLUORO_AARCH64_OBJCOPY)
  set(driver "${FLUORO_AARCH64_GCC}")
  if(NOT FLUORO_AARCH64_GCC)
    set(driver "${FLUORO_AARCH64_CLANG}" --target=aarch64-linux-gnu)
  endif()
  file(WRITE "${folder}/trial.c" "#include <link.h>\nint main(void) { return 0; }\n")
  execute_process(COMMAND ${driver} trial.c -o trial WORKING_DIRECTORY "${folder}"
    RESULT_VARIABLE links OUTPUT_QUIET ERROR_QUIET)
endif()
if(NOT links EQUAL 0)
  message(STATUS "No compiler and C library for aarch64-linux-gnu: leaving that runtime out")
  return()
endif()

include(ExternalProject)
set(installed "${PROJECT_BINARY_DIR}/lib/fluoro/aarch64")
ExternalProject_Add(fluoro_aarch64
  SOURCE_DIR "${PROJECT_SOURCE_DIR}" PREFIX "${folder}/steps" BINARY_DIR "${folder}"
  CMAKE_ARGS --log-level=WARNING ${compiler} -DCMAKE_SYSTEM_NAME=Linux
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 "-DCMAKE_LINKER=${FLUORO_AARCH64_LINKER}"
    "-DCMAKE_OBJCOPY=${FLUORO_AARCH64_OBJCOPY}" -DFLUORO_TOOL=OFF "-DFLUORO_WERROR=${FLUORO_WERROR}"
    -DCMAKE_C_FLAGS= -DCMAKE_ASM_FLAGS= -DCMAKE_EXE_LINKER_FLAGS= -DCMAKE_SHARED_LINKER_FLAGS=
  BUILD_COMMAND "${CMAKE_COMMAND}" --build .
    --target fluoro_static fluoro_shared fluoro_object fluoro_calibrate
  BUILD_ALWAYS ON
  INSTALL_COMMAND "${CMAKE_COMMAND}" -E make_directory "${installed}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different lib/libfluoro.a lib/fluoro/runtime.o
    lib/fluoro/object.o lib/fluoro/exports.list "${installed}")
