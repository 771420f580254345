# The fluoro command: the compiler wrapper needs only fluoro_cc, and so none of the libraries below.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(TRACE_LIBS REQUIRED IMPORTED_TARGET libelf libdw libzstd libxxhash yaml-0.1)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(CURSES REQUIRED IMPORTED_TARGET ncursesw)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
include(cmake/Demangler.cmake)

add_library(fluoro_tool_flags INTERFACE)
target_link_libraries(fluoro_tool_flags INTERFACE fluoro_flags Threads::Threads m)
target_compile_options(fluoro_tool_flags INTERFACE -ffunction-sections)
target_link_options(fluoro_tool_flags INTERFACE -Wl,--gc-sections)
if(FLUORO_SANITIZE)
  target_compile_options(fluoro_tool_flags INTERFACE
    -fsanitize=${FLUORO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(fluoro_tool_flags INTERFACE -fsanitize=${FLUORO_SANITIZE})
endif()

# Everything but the runtime and the main functions. tests/check-layers keeps the folders one-way.
function(fluoro_library name)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC fluoro_tool_flags)
endfunction()

fluoro_library(fluoro_base base)
fluoro_library(fluoro_cc cc)
target_link_libraries(fluoro_cc PUBLIC fluoro_base)
fluoro_library(fluoro_tool symbols capture patch trace collect record analysis export xray cli)
target_link_libraries(fluoro_tool PUBLIC fluoro_cc PkgConfig::TRACE_LIBS PkgConfig::ZLIB PkgConfig::CURSES
  ${IBERTY_LIBRARY} ${ZYDIS_LIBRARY} ${CMAKE_DL_LIBS} fluoro_itanium)

add_executable(fluoro src/cli/main.c)
target_link_libraries(fluoro PRIVATE -Wl,--whole-archive fluoro_tool -Wl,--no-whole-archive)
set_target_properties(fluoro PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_executable(fluoro_witness src/record/control/witness/main.c)
target_link_libraries(fluoro_witness PRIVATE fluoro_flags)
set_target_properties(fluoro_witness PROPERTIES
  OUTPUT_NAME signal-witness RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/fluoro")
add_dependencies(fluoro fluoro_witness)

# The tests and `./dev bench fleet` make fleets with this.
add_executable(copy-period tests/tools/copy_period.c)
target_link_libraries(copy-period PRIVATE fluoro_tool)
set_target_properties(copy-period PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}" EXCLUDE_FROM_ALL $<NOT:$<BOOL:${FLUORO_TESTS}>>)

include(cmake/Viewer.cmake)
