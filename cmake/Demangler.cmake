# fluoro_itanium: LLVM's demangler behind one C function. It is linked statically with the little that
# it needs of the C++ runtime, so the command loads neither LLVM nor libstdc++ when it starts.
enable_language(CXX)
set(CMAKE_CXX_LINKER_PREFERENCE_PROPAGATES 0)
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")

# LLVM 21 was the first whose output can be bounded.
file(GLOB prefixes /usr/lib/llvm-2[1-9] /usr/lib/llvm-[3-9][0-9])
find_library(LLVM_DEMANGLE_LIBRARY libLLVMDemangle.a HINTS ${prefixes} PATH_SUFFIXES lib REQUIRED)
cmake_path(GET LLVM_DEMANGLE_LIBRARY PARENT_PATH folder)
find_path(LLVM_DEMANGLE_HEADERS llvm/Demangle/Demangle.h HINTS "${folder}/../include" REQUIRED)

add_library(fluoro_itanium STATIC src/symbols/itanium.cc)
target_compile_features(fluoro_itanium PRIVATE cxx_std_17)
target_include_directories(fluoro_itanium SYSTEM PRIVATE "${LLVM_DEMANGLE_HEADERS}")
target_compile_options(fluoro_itanium PRIVATE -fno-exceptions)
target_link_libraries(fluoro_itanium PRIVATE fluoro_flags "${LLVM_DEMANGLE_LIBRARY}" supc++ gcc_eh)
