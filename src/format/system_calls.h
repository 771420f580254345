// The system calls that the runtime makes inside a program while a recorder records it.
//
// A recorder tries them under a process's seccomp filters before it attaches, so a call that is
// missing here can kill a sandboxed program. Each row has the flags that the runtime passes, since
// a filter may look at those, and operands with which the call does nothing. The runtime works
// without an OPTIONAL call if the filter only makes it fail. tests/e2e/test_sandbox.py holds both
// the runtime and docs/guarantees.md to this list.
#pragma once

// Why calls are missing from a process that installed a filter against some of these. Readers know
// the cause of lost events by it.
#define SANDBOX_CAUSE                                                                          \
    "the program installed a seccomp filter that forbids system calls which recording needs; " \
    "allow mmap, mprotect, mremap, munmap, rt_sigprocmask and tgkill"

#define RUNTIME_SYSTEM_CALLS(NEEDED, OPTIONAL)                                                  \
    NEEDED(clock_gettime, CLOCK_MONOTONIC)                                                      \
    NEEDED(close, -1)                                                                           \
    NEEDED(flock, -1, LOCK_SH)                                                                  \
    NEEDED(futex, 0, FUTEX_WAIT)                                                                \
    NEEDED(futex, 0, FUTEX_WAKE)                                                                \
    NEEDED(futex, 0, FUTEX_WAIT_PRIVATE)                                                        \
    NEEDED(futex, 0, FUTEX_WAKE_PRIVATE)                                                        \
    NEEDED(getpid, 0)                                                                           \
    OPTIONAL(getppid, 0)                                                                        \
    NEEDED(gettid, 0)                                                                           \
    OPTIONAL(madvise, 0, 0, MADV_DONTDUMP)                                                      \
    OPTIONAL(madvise, 0, 0, MADV_DONTNEED)                                                      \
    OPTIONAL(madvise, 0, 0, MADV_POPULATE_WRITE)                                                \
    OPTIONAL(madvise, 0, 0, MADV_REMOVE)                                                        \
    OPTIONAL(madvise, 0, 0, MADV_WIPEONFORK)                                                    \
    OPTIONAL(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED)                                      \
    NEEDED(mmap, 0, 0, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1) \
    NEEDED(mmap, 0, 0, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, -1)                  \
    NEEDED(mmap, 0, 0, PROT_NONE, MAP_SHARED | MAP_NORESERVE, -1)                               \
    NEEDED(mprotect, 0, 0, PROT_READ | PROT_WRITE)                                              \
    NEEDED(mremap, 0, 0, 0, MREMAP_MAYMOVE)                                                     \
    OPTIONAL(munlock, 0)                                                                        \
    NEEDED(munmap, 0)                                                                           \
    NEEDED(newfstatat, AT_FDCWD)                                                                \
    NEEDED(newfstatat, -1, 0, 0, AT_EMPTY_PATH)                                                 \
    NEEDED(openat, AT_FDCWD, 0, O_RDWR | O_CLOEXEC)                                             \
    OPTIONAL(openat, AT_FDCWD, 0, O_RDONLY | O_CLOEXEC)                                         \
    OPTIONAL(prctl, PR_GET_NAME)                                                                \
    OPTIONAL(prctl, PR_GET_SECCOMP)                                                             \
    OPTIONAL(prctl, PR_GET_TSC)                                                                 \
    NEEDED(pread64, -1)                                                                         \
    OPTIONAL(prlimit64, 0, RLIMIT_AS)                                                           \
    OPTIONAL(read, -1)                                                                          \
    NEEDED(rt_sigprocmask, SIG_BLOCK)                                                           \
    NEEDED(rt_sigprocmask, SIG_SETMASK)                                                         \
    OPTIONAL(sigaltstack, 0)                                                                    \
    NEEDED(tgkill, 0)
