# The installed tree and the Debian package. The tree is laid out like the build folder, and the
# command finds its files relative to itself, so the folder is always `lib` and the tree can move.
include(CMakePackageConfigHelpers)

install(TARGETS fluoro_static fluoro_shared DESTINATION lib)
install(DIRECTORY "${PROJECT_BINARY_DIR}/lib/fluoro" DESTINATION lib USE_SOURCE_PERMISSIONS
  DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE
  PATTERN resource EXCLUDE)
# The second copy is the one that builds name: unlike /usr/include, it can go ahead of clang's own
# xray/ headers without reordering the system's.
install(DIRECTORY "${PROJECT_BINARY_DIR}/include/" DESTINATION include)
install(DIRECTORY "${PROJECT_BINARY_DIR}/include/" DESTINATION lib/fluoro/include)

configure_file(cmake/fluoro.pc.in package/fluoro.pc @ONLY)
write_basic_package_version_file("${PROJECT_BINARY_DIR}/package/FluoroConfigVersion.cmake"
  COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/package/fluoro.pc" DESTINATION lib/pkgconfig)
install(FILES cmake/FluoroConfig.cmake cmake/FluoroInstrument.cmake
  "${PROJECT_BINARY_DIR}/package/FluoroConfigVersion.cmake" DESTINATION lib/cmake/Fluoro)
install(FILES LICENSE DESTINATION share/doc/fluoro RENAME copyright)

if(NOT FLUORO_TOOL)
  return()
endif()

install(TARGETS fluoro DESTINATION bin)
install(PROGRAMS cmake/fluoro-cc DESTINATION bin)
install(DIRECTORY docs DESTINATION share/doc/fluoro)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION share/doc/fluoro)
install(FILES examples/fluoro@.service DESTINATION share/doc/fluoro/examples)

# The command writes its own manual pages and completions, from the tables behind --help.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  set(share "${PROJECT_BINARY_DIR}/share")
  set(bash "${share}/bash-completion/completions")
  set(zsh "${share}/zsh/vendor-completions")
  set(fish "${share}/fish/vendor_completions.d")
  add_custom_command(
    OUTPUT "${share}/man/man1/fluoro.1" "${bash}/fluoro" "${zsh}/_fluoro" "${fish}/fluoro.fish"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${share}/man/man1" "${bash}" "${zsh}" "${fish}"
    COMMAND fluoro --generate man "${share}/man/man1"
    COMMAND fluoro --generate bash > "${bash}/fluoro"
    COMMAND fluoro --generate zsh > "${zsh}/_fluoro"
    COMMAND fluoro --generate fish > "${fish}/fluoro.fish"
    DEPENDS fluoro
    COMMENT "Writing manual pages and completions"
    VERBATIM)
  add_custom_target(fluoro_manuals ALL DEPENDS "${share}/man/man1/fluoro.1")
  install(DIRECTORY "${share}/man" "${share}/bash-completion" "${share}/fish" DESTINATION share)
  # Debian's zsh looks in vendor-completions under /usr, and in site-functions elsewhere.
  install(CODE "
    set(folder site-functions)
    if(CMAKE_INSTALL_PREFIX MATCHES \"/usr/?$\" AND EXISTS /etc/debian_version)
      set(folder vendor-completions)
    endif()
    file(INSTALL \"${zsh}/_fluoro\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/share/zsh/\${folder}\")")
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME fluoro)
set(CPACK_PACKAGE_CONTACT "The Fluoro project")
set(CPACK_PACKAGE_DESCRIPTION
  "Fluoro records every function call of a native program, cheaply enough to\n"
  "leave on. It also replaces the XRay runtime and llvm-xray.")
string(JOIN "" CPACK_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_STRIP_FILES bin/fluoro)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also runs ldconfig on installation
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | clang, libc6-dev")
include(CPack)
