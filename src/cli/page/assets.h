// The files of viewer/, which cmake/Viewer.cmake builds in. The texts end with a NUL.
#pragma once

enum { PAGE_HASH_SIZE = 32 };

extern const unsigned char page_template[], page_script[], page_style[];
// SHA-256 of the texts: the page's security policy lets nothing else run.
extern const unsigned char page_script_hash[PAGE_HASH_SIZE], page_style_hash[PAGE_HASH_SIZE];
