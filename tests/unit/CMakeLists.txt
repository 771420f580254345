# Each test_NAME.c here is one cmocka program, linked with every layer of the tool.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE fluoro_tool PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# The end-to-end tests look for this beside the tool.
add_executable(write-recording ../tools/write_recording.c)
target_link_libraries(write-recording PRIVATE fluoro_tool)
set_target_properties(write-recording PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
target_compile_definitions(test_recordings PRIVATE RECORDINGS="${PROJECT_SOURCE_DIR}/tests/recordings")

# These are linked with the runtime's own objects, whose inner names the installed archive hides.
file(GLOB tests CONFIGURE_DEPENDS runtime/test_*.c)
foreach(source IN LISTS tests)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}"
    $<TARGET_OBJECTS:fluoro_engine_code> $<TARGET_OBJECTS:fluoro_static_code>)
  target_link_libraries(${name} PRIVATE fluoro_flags PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
