// The trampolines for each mode's plain events. They start as those in trampolines.S do. A fast path
// changes nothing that counts until it is sure, and on anything unusual starts again in the slow
// path, which does the same work in C: stack.c, trie.c and writer.c say why each check is there.
//
// Reading the clock takes some 40 cycles, and about a hundred other instructions fit in its shadow.
// What does not fit is work that waits for the reading, above all a store to an address made from it.
//
// Labels: 8 gives up with the guard held, and 9 without.
#include "runtime/arch/x86_64/function.inc"
#include "runtime/arch/offsets.h"

    .text

// Registers are kept in the red zone, which is dead at a function's sleds. With no clock to hide
// behind, each load and store shows, so `count` does without %rdx where it can.
.macro RESTORE
    mov -8(%rsp), %rax
.if .Lwith_rdx
    mov -16(%rsp), %rdx
.endif
    mov -24(%rsp), %rcx
    mov -32(%rsp), %rsi
    mov -40(%rsp), %rdi
.endm

// Leaves the thread in %rdi, its guard held, its top frame in %rcx and the id word in %esi.
.macro BEGIN gate, with_rdx=1
.set .Lwith_rdx, \with_rdx
    mov %rax, -8(%rsp)
.if .Lwith_rdx
    mov %rdx, -16(%rsp)
.endif
    mov %rcx, -24(%rsp)
    mov %rsi, -32(%rsp)
    mov %rdi, -40(%rsp)
    mov current_thread@gottpoff(%rip), %rdi
    mov %fs:(%rdi), %rdi
    mov (%rsp), %rsi
    test %rdi, %rdi
    jz 9f
    cmpq $0, THREAD_GUARD(%rdi)
    jne 9f
    // The guard goes up before the gate is read: see sessions_reclaim().
    mov %rsp, THREAD_GUARD(%rdi)
    mov page(%rip), %rax
    cmp \gate(%rdi), %rax
    jne 8f
    mov TRACER_TOP(%rdi), %rcx
    mov 2(%rsi), %esi
.endm

.macro RETURN
    movq $0, THREAD_GUARD(%rdi)
    RESTORE
    ret
.endm

.macro GIVE_UP slow
8:  movq $0, THREAD_GUARD(%rdi)
9:  RESTORE
    jmp \slow
.endm

.macro PUSH_FRAME
    add $FRAME_SIZE, %rcx
    mov %rcx, TRACER_TOP(%rdi)
.endm

.macro POP_FRAME
    sub $FRAME_SIZE, %rcx
    mov %rcx, TRACER_TOP(%rdi)
.endm

.macro READ_CLOCK
    rdtsc
    shl $32, %rdx
    or %rdx, %rax
.endm

// Each mode is these macros, for the frame at %rcx:
//   MODE_ENTER        logs the entry of the frame above it, whose id is in %esi
//   MODE_EXIT kind    logs its exit and pops it
//   MODE_CLOCK        before a chain of frames ends: the time, in %r8
//   MODE_CHECK        gives up, at label 7, if one of them cannot end here
//   MODE_END          logs the exit of one of them, of the kind in %r9d, and pops it
//   MODE_JUMP         logs and publishes its jump to untraced code
//   MODE_RETURNED     withdraws that jump, logs the call's end and pops it
// With .Lchained set, MODE_JUMP takes the frames that jumped to it too.

// Finds the child for the id, counts the call, and leaves the node in %rsi.
.macro count_ENTER
    mov FRAME_PLACE(%rcx), %rax
    shl $KEY_SHIFT, %rax
    or %rax, %rsi
    movabs $KEY_MULTIPLIER, %rax
    imul %rsi, %rax
    bswap %rax
1:  and TRACER_TABLE_MASK(%rdi), %rax
    add TRACER_TABLE(%rdi), %rax
    cmp (%rax), %rsi
    jne 7f
    mov 8(%rax), %rsi
    mov %rsi, FRAME_SIZE+FRAME_PLACE(%rcx)
    incq NODE_CALLS(%rsi)
.endm

.macro NEXT_PROBE
7:  cmpq $0, (%rax)
    je 8b
    sub TRACER_TABLE(%rdi), %rax
    add $16, %rax
    jmp 1b
.endm

.macro count_EXIT kind
    POP_FRAME
.endm

.macro count_CLOCK
.endm

.macro count_CHECK
.endm

.macro count_END
    POP_FRAME
.endm

.macro count_JUMP
.endm

.macro count_RETURNED
    POP_FRAME
.endm

// In the buffer at %rdx, with the call's start in %rsi.
.macro PUBLISH_JUMP
    mov FRAME_ID(%rcx), %eax
    and $ID_MASK, %eax
    add %eax, %eax
    mov %eax, BUFFER_JUMP_ID(%rdx)
    mov FRAME_RETURN(%rcx), %eax
    mov %eax, BUFFER_JUMP_RETURN(%rdx)
    mov FRAME_SP(%rcx), %rax
    shl $JUMP_PLACE_SHIFT, %rax
.if .Lchained
    mov FRAME_LINKS(%rcx), %al
.endif
    inc %rax
    mov %rax, BUFFER_JUMP_PLACE(%rdx)
    mov %rsi, BUFFER_JUMP_TIME(%rdx)
.endm

.macro LOAD_BUFFER
    mov TRACER_BUFFER(%rdi), %rdx
    test %rdx, %rdx
    jz 8f
.endm

// Gives up if the recorder has found an earlier end.
.macro WITHDRAW_FROM_BUFFER otherwise
    cmpq $0, BUFFER_JUMP_TIME(%rdx)
    js \otherwise
    movq $0, BUFFER_JUMP_TIME(%rdx)
.endm

.macro WITHDRAW_JUMP
    LOAD_BUFFER
    WITHDRAW_FROM_BUFFER 8f
.endm

.macro profile_ENTER
    count_ENTER
    READ_CLOCK
    mov %rax, NODE_START(%rsi)
.endm

// From the node in %rsi and the time in %rax, leaves the duration there, and in %edx the index of
// its histogram.
.macro MEASURE otherwise, long
    sub NODE_START(%rsi), %rax
    cmp $SHORT_TICKS, %rax
    jae \long
    FIND_HISTOGRAM \otherwise
.endm

.macro FIND_HISTOGRAM otherwise
    mov NODE_HISTOGRAM(%rsi), %edx
    dec %edx
    cmp TRACER_HISTOGRAM_COUNT(%rdi), %edx
    jae \otherwise
.endm

// Adds the duration to the node, and leaves its histogram in %rdx. Destroys %rcx.
.macro ADD_DURATION
    POP_FRAME
    movq $0, NODE_START(%rsi)
    add %rax, NODE_TOTAL(%rsi)
    mov NODE_MAX(%rsi), %rcx
    cmp %rcx, %rax
    cmova %rax, %rcx
    mov %rcx, NODE_MAX(%rsi)
    mov TRACER_HISTOGRAMS(%rdi), %rcx
    mov (%rcx,%rdx,8), %rdx
.endm

// The same, and adds the node's previous duration to the histogram.
.macro ACCOUNT
    ADD_DURATION
    lea short_buckets(%rip), %rcx
    movzbl (%rcx,%rax), %eax
    movzbl NODE_PENDING(%rsi), %ecx
    mov %al, NODE_PENDING(%rsi)
    incq (%rdx,%rcx,8)
.endm

.macro profile_EXIT kind=0
    mov FRAME_PLACE(%rcx), %rsi
    READ_CLOCK
.if \kind == EXIT_WORD
    MEASURE 8f, profile_long_exit
.else
    MEASURE 8f, 8f
.endif
    ACCOUNT
.endm

.macro profile_CLOCK
    READ_CLOCK
    mov %rax, %r8
.endm

.macro profile_CHECK
    mov FRAME_PLACE(%rcx), %rsi
    mov %r8, %rax
    MEASURE 7f, 7f
.endm

// The arena is not trusted, so what was checked is checked again as it is used.
.macro profile_END
    profile_CHECK
    ACCOUNT
    mov TRACER_TOP(%rdi), %rcx
.endm

.macro profile_JUMP
    LOAD_BUFFER
    mov FRAME_PLACE(%rcx), %rsi
    movb $NODE_IS_BOUNDED | NODE_IS_OUT, NODE_FLAGS(%rsi)
    mov NODE_START(%rsi), %rsi
    PUBLISH_JUMP
.if .Lchained
    mov %rcx, %rdx
.Lflag\@:
    sub $FRAME_SIZE, %rdx
    mov FRAME_PLACE(%rdx), %rsi
    movb $NODE_IS_BOUNDED | NODE_IS_OUT, NODE_FLAGS(%rsi)
    testb $LINKED, FRAME_FLAGS(%rdx)
    jnz .Lflag\@
.endif
.endm

.macro profile_RETURNED
    WITHDRAW_JUMP
    mov FRAME_PLACE(%rcx), %rsi
    movb $NODE_IS_BOUNDED, NODE_FLAGS(%rsi)
    profile_EXIT
.endm

// Only XRay's logs say which processor an event ran on.
.macro SAME_CPU otherwise
.if .Lnotes_cpu
    mov TRACER_CPU_SOURCE(%rdi), %rax
    mov (%rax), %eax
    cmp TRACER_CPU(%rdi), %eax
    jne \otherwise
.endif
.endm

// Commits the word in %rsi, for which %eax says there is room.
.macro COMMIT
    mov TRACER_BUFFER(%rdi), %rdx
    mov %rsi, (%rdx,%rax)
    add $8, %eax
    mov %eax, TRACER_FILLED(%rdi)
    mov %eax, (%rdx)
.endm

// Commits the word whose upper half is %esi and whose time is %edx:%eax.
.macro WRITE_WORD
    cmp TRACER_TIME_HIGH(%rdi), %edx
    jne 8f
    shl $32, %rsi
    or %rax, %rsi
    SAME_CPU 8f
    mov TRACER_FILLED(%rdi), %eax
    cmp TRACER_ROOM(%rdi), %eax
    jae 8f
    COMMIT
.endm

.macro events_ENTER
    rdtsc
    mov %eax, FRAME_SIZE+FRAME_PLACE(%rcx)
    mov %edx, FRAME_SIZE+FRAME_PLACE+4(%rcx)
    WRITE_WORD
.endm

.macro events_EXIT kind
    or $\kind, %esi
    rdtsc
    WRITE_WORD
    POP_FRAME
.endm

.macro events_CLOCK
    rdtsc
    mov %eax, %r8d
    cmp TRACER_TIME_HIGH(%rdi), %edx
    jne 7f
    SAME_CPU 7f
    movzwl FRAME_LINKS(%rcx), %eax
    shl $3, %eax
    add TRACER_FILLED(%rdi), %eax
    cmp TRACER_ROOM(%rdi), %eax
    jae 7f
.endm

.macro events_CHECK
.endm

.macro events_END
    mov FRAME_ID(%rcx), %esi
    and $ID_MASK, %esi
    or %r9d, %esi
    shl $32, %rsi
    or %r8, %rsi
    mov TRACER_FILLED(%rdi), %eax
    COMMIT
    POP_FRAME
.endm

.macro events_JUMP
    mov $JUMP_WORD, %esi
    rdtsc
    WRITE_WORD
    incl BUFFER_RECORD_WORDS(%rdx)
    mov FRAME_PLACE(%rcx), %rsi
    PUBLISH_JUMP
.endm

.macro events_RETURNED
    WITHDRAW_JUMP
    mov FRAME_ID(%rcx), %esi
    and $ID_MASK, %esi
    events_EXIT BOUNDED_WORD
.endm

.macro RETRY mode, kind
    mov TRACER_USUAL_LIMIT(%rdi), %rax
    mov %rax, TRACER_LIMIT(%rdi)
    movq $0, THREAD_GUARD(%rdi)
    RESTORE
    jmp \mode\()_\kind
.endm

// An event at or just above a frame that has jumped out shows that its call is over. This ends the
// call, and starts the trampoline again. Otherwise it gives up. The trampoline must end with
// RETRY_CHAIN, which does the same for a frame that was itself jumped to.
.macro RETRY_OR_GIVE_UP mode, gate, kind
.ifnc \mode, erasing
8:  mov page(%rip), %rax
    cmp \gate(%rdi), %rax
    jne 8f
    mov TRACER_TOP(%rdi), %rcx
    testl $MARKED, FRAME_ID(%rcx)
    jz 8f
    lea 8(%rsp), %rax
    sub FRAME_SP(%rcx), %rax
    cmp TRACER_REACH(%rdi), %rax
    jae 8f
    cmpl $JUMPED_OUT, FRAME_FLAGS(%rcx)
    jne .Lchain_\mode\()_\kind
    \mode\()_RETURNED
    RETRY \mode, \kind
.endif
    GIVE_UP slow_\kind
.endm

// Checks the frames that jumped to the top one, and reads the clock. Gives up at label 7, from where
// %r8 and %r9 must be restored.
.macro CHECK_CHAIN mode
    mov %r8, -48(%rsp)
    mov %r9, -56(%rsp)
    \mode\()_CLOCK
1:  \mode\()_CHECK
    testb $LINKED, FRAME_FLAGS(%rcx)
    jz 2f
    sub $FRAME_SIZE, %rcx
    testl $MARKED, FRAME_ID(%rcx)
    jz 7f
    // Each link's count is one less than the next's, and the first has no other flag.
    movzwl FRAME_LINKS+FRAME_SIZE(%rcx), %eax
    dec %eax
    mov $JUMPED, %r9d
    jz 3f
    shl $16, %eax
    lea JUMPED | LINKED(%rax), %r9d
3:  cmp FRAME_FLAGS(%rcx), %r9d
    je 1b
    jmp 7f
2:  mov TRACER_TOP(%rdi), %rcx
.endm

.macro RESTORE_CHAIN
    mov -48(%rsp), %r8
    mov -56(%rsp), %r9
.endm

.macro RETRY_CHAIN mode, kind
.ifnc \mode, erasing
.Lchain_\mode\()_\kind:
    cmpw $JUMPED_OUT | LINKED, FRAME_FLAGS(%rcx)
    jne 8f
    cmpw $0, FRAME_LINKS(%rcx)
    je 8f
    CHECK_CHAIN \mode
.ifnc \mode, count
    mov TRACER_BUFFER(%rdi), %rdx
    test %rdx, %rdx
    jz 7f
    WITHDRAW_FROM_BUFFER 7f
.endif
    mov $BOUNDED_WORD, %r9d
4:
.ifc \mode, profile
    mov FRAME_PLACE(%rcx), %rsi
    movb $NODE_IS_BOUNDED, NODE_FLAGS(%rsi)
.endif
    \mode\()_END
    testb $LINKED, FRAME_SIZE+FRAME_FLAGS(%rcx)
    jnz 4b
    RESTORE_CHAIN
    RETRY \mode, \kind
7:  RESTORE_CHAIN
    GIVE_UP slow_\kind
.endif
.endm

.macro erasing_ENTER
    events_ENTER
    mov %eax, FRAME_SIZE+FRAME_POSITION(%rcx)
    mov TRACER_SEQUENCE(%rdi), %eax
    mov %eax, FRAME_SIZE+FRAME_POSITION+4(%rcx)
.endm

// Checks that the call is plainly inside the top frame, and leaves its return address in %rax.
.macro CHECK_ENTRY outside
    mov FRAME_SP(%rcx), %rax
    sub $9, %rax
    sub %rsp, %rax
    cmp TRACER_REACH(%rdi), %rax
    jae \outside
    mov 9(%rsp,%rax), %rax
    cmp FRAME_RETURN(%rcx), %rax
    jne 8f
    mov 8(%rsp), %rax
    cmp TRACER_FIBER_RETURN(%rdi), %rax
    je 8f
.endm

// Takes a call that is plainly inside the top frame, or that the top frame has jumped to.
.macro ENTRY mode, gate, probes=0, with_rdx=1
FUNCTION \mode\()_entry, 6
    BEGIN \gate, \with_rdx
    cmp TRACER_LIMIT(%rdi), %rcx
    jae 8f
    cmp $ID_MASK, %esi
.if .Lcaptures
    ja capturing_entry
.else
    ja 8f
.endif
    CHECK_ENTRY 6f
    mov %esi, FRAME_SIZE+FRAME_ID(%rcx)
5:  mov %rax, FRAME_SIZE+FRAME_RETURN(%rcx)
    lea 8(%rsp), %rax
    mov %rax, FRAME_SIZE+FRAME_SP(%rcx)
    \mode\()_ENTER
    PUSH_FRAME
    RETURN
    RETRY_OR_GIVE_UP \mode, \gate, entry
.if \probes
    NEXT_PROBE
.endif
6:  cmp $-1, %rax
    jne 8b
    testl $MARKED, FRAME_ID(%rcx)
    jz 8b
    testb $JUMPED, FRAME_FLAGS(%rcx)
    jz 8b
    mov 8(%rsp), %rax
    cmp FRAME_RETURN(%rcx), %rax
    jne 8b
    movzwl FRAME_LINKS(%rcx), %eax
    shl $16, %eax
    add $0x10000 | LINKED, %eax
    mov %eax, FRAME_SIZE+FRAME_FLAGS(%rcx)
    lea MARKED(%rsi), %eax
    mov %eax, FRAME_SIZE+FRAME_ID(%rcx)
    mov 8(%rsp), %rax
    jmp 5b
    RETRY_CHAIN \mode, entry
END \mode\()_entry
.endm

// Checks that the top frame is the one that ends, and goes to `marked` if its id differs.
.macro CHECK_EXIT marked
    lea 8(%rsp), %rax
    cmp FRAME_SP(%rcx), %rax
    jne 8f
    cmp FRAME_ID(%rcx), %esi
    jne \marked
.endm

// Gives up unless the top frame was jumped to, and has no other flag.
.macro CHECK_LINKED
    or $MARKED, %esi
    cmp FRAME_ID(%rcx), %esi
    jne 8f
    cmpw $LINKED, FRAME_FLAGS(%rcx)
    jne 8f
    cmpw $0, FRAME_LINKS(%rcx)
    je 8f
.endm

// Ends the top frame, with the frames that jumped to it.
.macro END_CALL mode, kind
    CHECK_EXIT 6f
    \mode\()_EXIT \kind
    RETURN
6:
.if .Lcaptures && \kind == EXIT_WORD
    cmpl $HAS_VALUES, FRAME_FLAGS(%rcx)
    je capturing_exit
.endif
    CHECK_LINKED
    CHECK_CHAIN \mode
    mov $\kind, %r9d
4:  \mode\()_END
    mov $EXIT_WORD, %r9d
    testb $LINKED, FRAME_SIZE+FRAME_FLAGS(%rcx)
    jnz 4b
    RESTORE_CHAIN
    RETURN
7:  RESTORE_CHAIN
.endm

.macro EXIT mode, gate, with_rdx=1
FUNCTION \mode\()_exit, 6
    BEGIN \gate, \with_rdx
    END_CALL \mode, EXIT_WORD
    RETRY_OR_GIVE_UP \mode, \gate, exit
    RETRY_CHAIN \mode, exit
END \mode\()_exit
.endm

// Takes a direct jump to a timed function, to a counted or dormant one, or through the PLT to a place that
// the slow path has found to be untraced. The flags may be live until the jump is known to be
// unconditional.
.macro TAIL mode, gate
FUNCTION \mode\()_tail, 6
    mov %rcx, -24(%rsp)
    mov (%rsp), %rcx
    movzbl 6(%rcx), %ecx
    lea -0xe9(%rcx), %ecx
    jrcxz 1f
    lea 0xe9-0xeb(%rcx), %ecx
    jrcxz 1f
    mov -24(%rsp), %rcx
    jmp slow_tail
1:  mov -24(%rsp), %rcx
    BEGIN \gate
    cmpb $0, TRACER_JUMPS_END_CALLS(%rdi)
    jne 1f
    mov (%rsp), %rdx
    movsbq 7(%rdx), %rax
    sub $3, %rax
    cmpb $0xeb, 6(%rdx)
    je 2f
    movslq 7(%rdx), %rax
2:  lea 11(%rdx,%rax), %rdx
    lea 4(%rdx), %rax
    cmpl $0xfa1e0ff3, (%rdx) // endbr64
    cmove %rax, %rdx
    cmpb $0xe8, (%rdx)
    jne 4f
    cmpw $0xa940, 5(%rdx)
    jne 8f
    testb $COUNTED_BYTE, 10(%rdx)
    jnz 5f
    CHECK_EXIT 3f
    movl $JUMPED, FRAME_FLAGS(%rcx)
    orl $MARKED, FRAME_ID(%rcx)
    RETURN
3:  CHECK_LINKED
    cmpw $MAX_LINKS, FRAME_LINKS(%rcx)
    jae 8f
    movw $JUMPED | LINKED, FRAME_FLAGS(%rcx)
    RETURN
4:  cmpw $0x09eb, (%rdx)
    je 5f
    cmpw $0x25ff, (%rdx) // jmp *slot(%rip)
    jne 8f
    movslq 2(%rdx), %rax
    mov 6(%rdx,%rax), %rdx
    imul $UNTRACED_MULTIPLIER, %edx, %eax
    shr $UNTRACED_SHIFT, %eax
    add %eax, %eax
    cmp TRACER_UNTRACED(%rdi,%rax,8), %rdx
    je 5f
    cmp TRACER_UNTRACED+8(%rdi,%rax,8), %rdx
    jne 8f
5:  CHECK_EXIT 2f
.set .Lchained, 0
    \mode\()_JUMP
    movq $0, TRACER_LIMIT(%rdi)
    movl $JUMPED_OUT, FRAME_FLAGS(%rcx)
    orl $MARKED, FRAME_ID(%rcx)
    RETURN
2:  CHECK_LINKED
    // Every frame that jumped to it must be in the recording.
    mov %rcx, %rdx
    movzwl FRAME_LINKS(%rcx), %eax
3:  sub $FRAME_SIZE, %rdx
    testl $MARKED, FRAME_ID(%rdx)
    jz 8f
    dec %eax
    jz 4f
    cmpw $JUMPED | LINKED, FRAME_FLAGS(%rdx)
    je 3b
    jmp 8f
4:  cmpl $JUMPED, FRAME_FLAGS(%rdx)
    jne 8f
.set .Lchained, 1
    \mode\()_JUMP
    movq $0, TRACER_LIMIT(%rdi)
    movw $JUMPED_OUT | LINKED, FRAME_FLAGS(%rcx)
    RETURN
1:  END_CALL \mode, TAIL_WORD
    RETRY_OR_GIVE_UP \mode, \gate, tail
    RETRY_CHAIN \mode, tail
END \mode\()_tail
.endm

.set .Lcaptures, 0
ENTRY count, THREAD_GATE_COUNT, probes=1, with_rdx=0
EXIT count, THREAD_GATE_COUNT, with_rdx=0
TAIL count, THREAD_GATE_COUNT

ENTRY profile, THREAD_GATE_PROFILE, probes=1
EXIT profile, THREAD_GATE_PROFILE
TAIL profile, THREAD_GATE_PROFILE

// The rest of profile_exit for a call that is past the table of buckets, as are most calls that a
// budget leaves timed, and all but the innermost of a deep recursion.
FUNCTION profile_long_exit, 4, indirect=0
    mov %rax, %rdx
    shr $LONG_TICKS_BITS, %rdx
    jnz 8f
    cmpq $0, NODE_START(%rsi)
    je 8f
    FIND_HISTOGRAM 8f
    ADD_DURATION
    mov %rdx, %rsi
    // As histogram_bucket() does.
    mulq ns_per_tick(%rip)
    shrd $32, %rdx, %rax
    mov %rax, %rdx
    or $8, %rdx
    bsr %rdx, %rcx
    sub $3, %ecx
    shr %cl, %rax
    lea (%rax,%rcx,8), %eax
    mov $LAST_BUCKET, %ecx
    cmp %ecx, %eax
    cmova %ecx, %eax
    incq 8(%rsi,%rax,8)
    RETURN
    GIVE_UP slow_exit
END profile_long_exit

.set .Lnotes_cpu, 0
.set .Lcaptures, 1
ENTRY events, THREAD_GATE_EVENTS
EXIT events, THREAD_GATE_EVENTS
TAIL events, THREAD_GATE_EVENTS
.set .Lcaptures, 0

// The rest of events_entry for a function with a shortcut (engine/values.h). It logs the entry and
// one argument register, and puts that in the stash: the list's id, the value and a label.
FUNCTION capturing_entry, 4, indirect=0
    mov TRACER_STASH(%rdi), %rdx
    test %rdx, %rdx
    jz 8f
    mov %esi, %eax
    and $SHORTCUT_MASK, %eax
    cmp (%rdx,%rax,8), %esi
    jne 8f
    cmpq $STASH_LAST_ROOM, STASH_USED(%rdx)
    ja 8f
    CHECK_ENTRY 8f
    mov %rax, FRAME_SIZE+FRAME_RETURN(%rcx)
    mov TRACER_FILLED(%rdi), %eax
    add $24, %eax
    cmp TRACER_ROOM(%rdi), %eax
    jae 8f
    and $ID_MASK, %esi
    lea MARKED(%rsi), %eax
    mov %eax, FRAME_SIZE+FRAME_ID(%rcx)
    movl $HAS_VALUES, FRAME_SIZE+FRAME_FLAGS(%rcx)
    mov %r8, -48(%rsp)
    mov %r9, -56(%rsp)
    mov STASH_USED(%rdx), %r8
    lea STASH_FIRST(%rdx,%r8,8), %r8
    lea 8(%rsp), %rax
    mov %rax, FRAME_SIZE+FRAME_SP(%rcx)
    mov %rax, 16(%r8)
    mov %esi, 24(%r8)
    movl $VALUES_LABEL, 28(%r8)
    mov TRACER_SEQUENCE(%rdi), %eax
    mov %rax, 32(%r8)
    mov %esi, %eax
    and $SHORTCUT_MASK, %eax
    movzwl SHORTCUT_LIST(%rdx,%rax,8), %r9d
    mov %r9, (%r8)
    movzwl SHORTCUT_ARGUMENT(%rdx,%rax,8), %eax
    lea saved_arguments(%rip), %rdx
    movsbq (%rdx,%rax), %rax
    mov (%rsp,%rax), %rax
    mov %rax, 8(%r8)
    mov TRACER_FILLED(%rdi), %edx
    add TRACER_BUFFER(%rdi), %rdx
    mov %r9, 16(%rdx)
    mov %rax, 24(%rdx)
    mov %rdx, %r8
    rdtsc
    mov %eax, FRAME_SIZE+FRAME_PLACE(%rcx)
    mov %edx, FRAME_SIZE+FRAME_PLACE+4(%rcx)
    mov %eax, (%r8)
    mov %esi, 4(%r8)
    mov %eax, 8(%r8)
    movl $VALUES_WORD, 12(%r8)
    mov -48(%rsp), %r8
    mov -56(%rsp), %r9
    cmp TRACER_TIME_HIGH(%rdi), %edx
    jne 8f
    mov TRACER_BUFFER(%rdi), %rdx
    addl $3, BUFFER_RECORD_WORDS(%rdx)
    mov TRACER_FILLED(%rdi), %eax
    add $32, %eax
    mov %eax, TRACER_FILLED(%rdi)
    mov %eax, (%rdx)
    PUSH_FRAME
    mov TRACER_STASH(%rdi), %rdx
    addq $5, STASH_USED(%rdx)
    RETURN
    GIVE_UP slow_entry
END capturing_entry

// Ends such a call, if its value is the last in the stash and lies in the present buffer.
FUNCTION capturing_exit, 4, indirect=0
    and $ID_MASK, %esi
    lea MARKED(%rsi), %eax
    cmp FRAME_ID(%rcx), %eax
    jne 8f
    mov TRACER_STASH(%rdi), %rdx
    mov STASH_USED(%rdx), %rax
    sub $5, %rax
    jb 8f
    lea STASH_FIRST(%rdx,%rax,8), %rdx
    mov FRAME_SP(%rcx), %rax
    cmp 16(%rdx), %rax
    jne 8f
    cmpl $VALUES_LABEL, 28(%rdx)
    jne 8f
    mov TRACER_SEQUENCE(%rdi), %eax
    cmp 32(%rdx), %rax
    jne 8f
    events_EXIT EXIT_WORD
    mov TRACER_STASH(%rdi), %rdx
    subq $5, STASH_USED(%rdx)
    RETURN
    GIVE_UP slow_exit
END capturing_exit

    .section .rodata
// Where capturing_entry keeps each argument register, from %rsp.
saved_arguments:
    .byte -40, -32, -16, -24, -48, -56
    .text

.irp step, ENTER, EXIT, CLOCK, CHECK, END, JUMP, RETURNED
.macro logging_\step kind
    events_\step \kind
.endm
.endr

.set .Lnotes_cpu, 1
ENTRY logging, THREAD_GATE_EVENTS
EXIT logging, THREAD_GATE_EVENTS
TAIL logging, THREAD_GATE_EVENTS

ENTRY erasing, THREAD_GATE_EVENTS

// Takes back the entry of a short call. Any other exit is rare, or follows a long call.
FUNCTION erasing_exit, 6
    BEGIN THREAD_GATE_EVENTS
    CHECK_EXIT 8f
    rdtsc
    sub FRAME_PLACE(%rcx), %eax
    sbb FRAME_PLACE+4(%rcx), %edx
    jnz 8f
    cmp TRACER_MIN_TICKS(%rdi), %rax
    jae 8f
    SAME_CPU 8f
    mov TRACER_SEQUENCE(%rdi), %eax
    cmp FRAME_POSITION+4(%rcx), %eax
    jne 8f
    mov TRACER_FILLED(%rdi), %eax
    cmp FRAME_POSITION(%rcx), %eax
    jne 8f
    mov TRACER_BUFFER(%rdi), %rdx
    sub $8, %eax
    mov %eax, TRACER_FILLED(%rdi)
    mov %eax, (%rdx)
    incq BUFFER_FILTERED(%rdx)
    POP_FRAME
    RETURN
    GIVE_UP slow_exit
END erasing_exit

    .section .note.GNU-stack, "", @progbits
