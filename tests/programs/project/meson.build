project('app', 'c', 'cpp')
executable('app', 'app.c',
  link_with: [static_library('archive', 'archive.c'), shared_library('library', 'library.cc')])
