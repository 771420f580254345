bin_PROGRAMS = app
app_LDADD = libarchive.a liblibrary.la
app_LDFLAGS = -no-install
noinst_LIBRARIES = libarchive.a
libarchive_a_SOURCES = archive.c
lib_LTLIBRARIES = liblibrary.la
liblibrary_la_SOURCES = library.cc
