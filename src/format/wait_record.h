// What --waits records. The C library's system calls that may block go through a hook in the
// runtime (runtime/engine/patch/waits.c), so a lock that is not contended runs no code of ours. One
// that did block leaves a RECORD_WAIT among its thread's events, at the time of its end.
#pragma once

#include <stdint.h>

enum system_call_class {
    SYSTEM_CALL_OTHER,
    SYSTEM_CALL_FUTEX,
    SYSTEM_CALL_READ,
    SYSTEM_CALL_WRITE,
    SYSTEM_CALL_POLL,
    SYSTEM_CALL_SYNC,
    SYSTEM_CALL_SLEEP,
    SYSTEM_CALL_CHILD,
    SYSTEM_CALL_FILE_LOCK,
    SYSTEM_CALL_CLASSES,
};

// The numbers are x86-64's, whatever machine the tool runs on.
static inline enum system_call_class system_call_class(uint64_t number)
{
#define CALL(name, number, class) [number] = SYSTEM_CALL_##class,
    // clang-format off
    static const uint8_t classes[] = {
        CALL(futex, 202, FUTEX)
        CALL(read, 0, READ) CALL(pread64, 17, READ) CALL(readv, 19, READ) CALL(preadv, 295, READ)
        CALL(preadv2, 327, READ) CALL(accept, 43, READ) CALL(accept4, 288, READ)
        CALL(recvfrom, 45, READ) CALL(recvmsg, 47, READ) CALL(recvmmsg, 299, READ)
        CALL(write, 1, WRITE) CALL(pwrite64, 18, WRITE) CALL(writev, 20, WRITE)
        CALL(pwritev, 296, WRITE) CALL(pwritev2, 328, WRITE) CALL(sendfile, 40, WRITE)
        CALL(connect, 42, WRITE) CALL(sendto, 44, WRITE) CALL(sendmsg, 46, WRITE)
        CALL(sendmmsg, 307, WRITE)
        CALL(poll, 7, POLL) CALL(ppoll, 271, POLL) CALL(select, 23, POLL) CALL(pselect6, 270, POLL)
        CALL(epoll_wait, 232, POLL) CALL(epoll_pwait, 281, POLL) CALL(epoll_pwait2, 441, POLL)
        CALL(io_getevents, 208, POLL) CALL(io_uring_enter, 426, POLL)
        CALL(fsync, 74, SYNC) CALL(fdatasync, 75, SYNC) CALL(msync, 26, SYNC) CALL(sync, 162, SYNC)
        CALL(syncfs, 306, SYNC) CALL(sync_file_range, 277, SYNC)
        CALL(nanosleep, 35, SLEEP) CALL(clock_nanosleep, 230, SLEEP) CALL(pause, 34, SLEEP)
        CALL(wait4, 61, CHILD) CALL(waitid, 247, CHILD)
        CALL(flock, 73, FILE_LOCK)
    };
    // clang-format on
#undef CALL
    return number < sizeof classes ? classes[number] : SYSTEM_CALL_OTHER;
}

enum { WAIT_RED_ZONE = 128, WAIT_STACK_SIZE = 1536 };

// The hook builds this on the thread's stack, just beneath the red zone. The record holds it, the
// red zone and at most WAIT_STACK_SIZE bytes of the stack, from which the recorder finds the line
// that called. None of the stack's bytes reach the recording.
struct wait_record {
    uint64_t start, woken; // `woken` is 0 if unknown
    uint32_t waker;        // a thread's id, or 0
    uint32_t sleeps;       // this and the next are the runtime's own
    struct recent_wake *wake;
    uint64_t sp, result;
    uint64_t number, arguments[6];
    uint64_t rbx, rbp, r12, r13, r14, r15;
    uint64_t flags, pc; // `pc` is just past the system call
};

_Static_assert(sizeof(struct wait_record) == 168, "arch/x86_64/hooks.S lays it out");
