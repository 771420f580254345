// Patches objects that have no sleds, with stubs that the recorder builds. See format/stubs.h.
//
// An object is patched while none of its code can be running: those that the program starts with
// before any of their constructors, and later ones from the loader's hook, before they are
// relocated. A recorder that attaches writes the detours itself, since it can stop threads.
#pragma once

// If the recorder that launched the program wants it, offers it every object, now and as it loads.
void detours_start(void);
