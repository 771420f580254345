# The fluoro command: one static library per layer, each linked only to the layers below it.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(TRACE_LIBS REQUIRED IMPORTED_TARGET libelf libdw libzstd libxxhash yaml-0.1)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
find_library(IBERTY_LIBRARY iberty REQUIRED)

add_library(fluoro_tool_flags INTERFACE)
target_link_libraries(fluoro_tool_flags INTERFACE fluoro_flags Threads::Threads m)
target_compile_options(fluoro_tool_flags INTERFACE -ffunction-sections)
target_link_options(fluoro_tool_flags INTERFACE -Wl,--gc-sections)
if(FLUORO_SANITIZE)
  target_compile_options(fluoro_tool_flags INTERFACE
    -fsanitize=${FLUORO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(fluoro_tool_flags INTERFACE -fsanitize=${FLUORO_SANITIZE})
endif()

# fluoro_layer(NAME LIBRARY...) builds every C file under src/NAME, but main.c, as fluoro_NAME.
function(fluoro_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${name}/*.c")
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(fluoro_${name} STATIC ${sources})
  target_link_libraries(fluoro_${name} PUBLIC fluoro_tool_flags ${ARGN})
endfunction()

fluoro_layer(base)
fluoro_layer(cc fluoro_base)
fluoro_layer(trace fluoro_base PkgConfig::TRACE_LIBS PkgConfig::ZLIB ${IBERTY_LIBRARY})
fluoro_layer(record fluoro_trace)
fluoro_layer(analysis fluoro_trace)
fluoro_layer(export fluoro_analysis PkgConfig::ZLIB)
fluoro_layer(cli fluoro_cc fluoro_record fluoro_export)

add_executable(fluoro src/cli/main.c)
target_link_libraries(fluoro PRIVATE -Wl,--whole-archive fluoro_cli -Wl,--no-whole-archive)
set_target_properties(fluoro PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

include(cmake/Viewer.cmake)
