# Each fuzz_NAME.c here is one libFuzzer target, which tests/fuzz/run builds and runs. In other
# builds the targets are only listed, for the linters.
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
if(NOT FLUORO_FUZZ)
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${targets})
  target_link_libraries(fuzz_sources PRIVATE fluoro_tool)
  return()
endif()

target_compile_options(fluoro_tool_flags INTERFACE -fsanitize=fuzzer-no-link)
foreach(source IN LISTS targets)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE -Wl,--whole-archive fluoro_tool -Wl,--no-whole-archive)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
