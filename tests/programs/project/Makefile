CFLAGS = -O2 -g -MMD
CXXFLAGS = $(CFLAGS) -fPIC

app: app.o libarchive.a liblibrary.so
	$(CC) app.o -L. -larchive -llibrary -Wl,-rpath,'$$ORIGIN' -o $@
libarchive.a: archive.o
	$(AR) rcs $@ $^
liblibrary.so: library.o
	$(CXX) -shared $^ -o $@
