#include "runtime/arch/offsets.h"

#include "format/sled.h"
#include "runtime/engine/thread.h"
#include "runtime/engine/trie.h"
#include "runtime/engine/values.h"

#define PIN(type, field, offset) _Static_assert(offsetof(type, field) == (offset), #field)
PIN(struct thread, guard, THREAD_GUARD);
PIN(struct thread, gates[FAST_PROFILE], THREAD_GATE_PROFILE);
PIN(struct thread, gates[FAST_COUNT], THREAD_GATE_COUNT);
PIN(struct thread, gates[FAST_EVENTS], THREAD_GATE_EVENTS);
PIN(struct thread, tracers[0].top, TRACER_TOP);
PIN(struct thread, tracers[0].limit, TRACER_LIMIT);
PIN(struct thread, tracers[0].reach, TRACER_REACH);
PIN(struct thread, tracers[0].fiber_return, TRACER_FIBER_RETURN);
PIN(struct thread, tracers[0].buffer, TRACER_BUFFER);
PIN(struct thread, tracers[0].filled, TRACER_FILLED);
PIN(struct thread, tracers[0].room, TRACER_ROOM);
PIN(struct thread, tracers[0].time_high, TRACER_TIME_HIGH);
PIN(struct thread, tracers[0].histogram_count, TRACER_HISTOGRAM_COUNT);
PIN(struct thread, tracers[0].table, TRACER_TABLE);
PIN(struct thread, tracers[0].table_mask, TRACER_TABLE_MASK);
PIN(struct thread, tracers[0].histograms, TRACER_HISTOGRAMS);
PIN(struct thread, tracers[0].cpu_source, TRACER_CPU_SOURCE);
PIN(struct thread, tracers[0].cpu, TRACER_CPU);
PIN(struct thread, tracers[0].sequence, TRACER_SEQUENCE);
PIN(struct thread, tracers[0].min_ticks, TRACER_MIN_TICKS);
PIN(struct arena_buffer, filtered_calls, BUFFER_FILTERED);
PIN(struct frame, position, FRAME_POSITION);
PIN(struct thread, tracers[0].jumps_end_calls, TRACER_JUMPS_END_CALLS);
PIN(struct thread, tracers[0].untraced, TRACER_UNTRACED);
PIN(struct thread, tracers[0].usual_limit, TRACER_USUAL_LIMIT);
PIN(struct arena_buffer, record_words, BUFFER_RECORD_WORDS);
PIN(struct arena_buffer, name, BUFFER_JUMP_ID + 4); // a bit field has no offset of its own
PIN(struct arena_buffer, jump_return, BUFFER_JUMP_RETURN);
PIN(struct arena_buffer, jump_place, BUFFER_JUMP_PLACE);
PIN(struct arena_buffer, jump_time, BUFFER_JUMP_TIME);
PIN(struct trie_node, flags, NODE_FLAGS);
PIN(struct frame, flags, FRAME_FLAGS);
PIN(struct frame, links, FRAME_LINKS);
PIN(struct frame, sp, FRAME_SP);
PIN(struct frame, return_address, FRAME_RETURN);
PIN(struct frame, node, FRAME_PLACE);
PIN(struct frame, id, FRAME_ID);
PIN(struct trie_node, histogram, NODE_HISTOGRAM);
PIN(struct trie_node, pending, NODE_PENDING);
PIN(struct trie_node, calls, NODE_CALLS);
PIN(struct trie_node, total, NODE_TOTAL);
PIN(struct trie_node, max, NODE_MAX);
PIN(struct trie_node, start, NODE_START);
PIN(struct thread, tracers[0].stash, TRACER_STASH);
PIN(struct stash_shortcut, list, SHORTCUT_LIST);
PIN(struct stash_shortcut, argument, SHORTCUT_ARGUMENT);
PIN(struct value_stash, used, STASH_USED);
PIN(struct value_stash, words, STASH_FIRST);
PIN(struct stash_label, id, 8);
PIN(struct stash_label, words, 12);
PIN(struct stash_label, sequence, 16);
PIN(struct process_page, shared.gate, 0);
PIN(struct arena_buffer, filled, 0);
PIN(struct process_page, pid, PAGE_PID);
PIN(struct control, counter_tls, CONTROL_COUNTER_TLS);
_Static_assert(sizeof(struct frame) == FRAME_SIZE && sizeof(struct trie_entry) == 16, "sizes");
_Static_assert(ID_MASK == WORD_ID_MASK && EXIT_WORD == WORD_EXIT << WORD_ID_BITS, "words");
_Static_assert(TAIL_WORD == WORD_TAIL << WORD_ID_BITS && MARKED == FRAME_MARKED &&
                   JUMPED == FRAME_TAIL && LINKED == FRAME_LINKED && MAX_LINKS == MAX_TAIL_LINKS &&
                   UNTRACED_MULTIPLIER == UNTRACED_HASH && UNTRACED_SHIFT == 32 - UNTRACED_BITS,
               "tail calls");
_Static_assert(BOUNDED_WORD == WORD_BOUNDED << WORD_ID_BITS &&
                   JUMP_WORD >> RECORD_TYPE_SHIFT == (WORD_RECORD << 4 | RECORD_JUMP) &&
                   JUMPED_OUT == FRAME_JUMPED_OUT && NODE_IS_BOUNDED == NODE_BOUNDED &&
                   NODE_IS_OUT == NODE_JUMPED_OUT && JUMP_PLACE_SHIFT == JUMP_CALLS_BITS,
               "jumps to untraced code");
_Static_assert(VALUES_WORD ==
                       ((unsigned)(WORD_RECORD << 4 | RECORD_VALUES) << RECORD_TYPE_SHIFT | 2) &&
                   VALUES_LABEL == (RECORD_VALUES << 16 | 2) && HAS_VALUES == FRAME_VALUES &&
                   SHORTCUT_MASK == STASH_SHORTCUTS - 1 && STASH_LAST_ROOM == STASH_WORDS - 5 &&
                   sizeof(struct stash_label) == 24 && sizeof(struct stash_shortcut) == 8,
               "captured values");
_Static_assert(COUNTED_BYTE == SLED_COUNTED >> 24, "counting");
_Static_assert(KEY_SHIFT == TRIE_KEY_SHIFT && KEY_MULTIPLIER == TRIE_KEY_MULTIPLIER &&
                   SHORT_TICKS == TRIE_SHORT_TICKS,
               "the trie");
_Static_assert(LAST_BUCKET == HISTOGRAM_BUCKETS - 1 && HISTOGRAM_SUB_BITS == 3, "buckets");
