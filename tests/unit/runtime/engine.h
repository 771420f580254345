// Drives the runtime's engine directly, with no sleds.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "runtime/engine/session.h"

enum { SMALL_BUFFER = ARENA_MIN_BUFFER };

static inline uint32_t roll(uint64_t *state, uint32_t sides)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33) % sides;
}

// Ticks are nanoseconds.
static inline struct session *new_session(enum arena_mode mode, uint32_t buffers)
{
    static const struct session_traits traits = {.wants = FUNCTION_RECORDED};
    struct arena_config config = {.mode = mode, .ticks_per_second = 1000000000, .quota = buffers};
    HOLD_LOCK();
    return session_create(&config, SMALL_BUFFER, &traits);
}

static inline void end_session(struct session *session)
{
    HOLD_LOCK();
    session_release(session);
}
