// The kinds of a captured value. Each is stored and shown as text, and the kind says how to quote
// it. Recordings store these numbers.
#pragma once

enum value_kind {
    VALUE_NUMBER,     // a finite number, valid in JSON as it stands
    VALUE_BOOL,       // true or false
    VALUE_WORD,       // an address, an enum's name, NULL, nan, or a struct in braces
    VALUE_STRING,     // the program's bytes, which may be any
    VALUE_CUT_STRING, // the first bytes of a longer string
    VALUE_UNREADABLE, // "unreadable" if a pointer led nowhere; "unknown" if no probe saw it
};
