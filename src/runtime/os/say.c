#include "runtime/os/say.h"

#include <errno.h>
#include <linux/limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <time.h>

#include "runtime/os/process.h"
#include "runtime/os/text.h"

enum { STDERR = 2, REMEMBERED = 64 };

static char line[PATH_MAX + 512];

long write_quietly(long fd, const void *bytes, size_t size, size_t *written)
{
    for (*written = 0; *written < size;) {
        long result = sys(SYS_write, fd, (const char *)bytes + *written, size - *written);
        if (result == -EPIPE || result == -EFBIG) {
            // The lock has it blocked, so it is pending.
            uint64_t raised = UINT64_C(1) << ((result == -EPIPE ? SIGPIPE : SIGXFSZ) - 1);
            struct timespec no_wait = {0};
            sys(SYS_rt_sigtimedwait, &raised, 0, &no_wait, sizeof raised);
        }
        if (result <= 0 && result != -EINTR)
            return result ? result : -EIO;
        *written += result > 0 ? (size_t)result : 0;
    }
    return 0;
}

// The lock is held, so a pipe whose reader has stalled would hold up every thread.
static void write_line(size_t size)
{
    struct pollfd stream = {STDERR, POLLOUT, 0};
    if (sys(SYS_ppoll, &stream, 1, &(struct timespec){0}) != 0)
        write_quietly(STDERR, line, size, &size);
}

static size_t put(size_t at, const char *text, size_t size)
{
    for (size_t i = 0; i < size && text[i] && at + 2 < sizeof line; i++)
        line[at++] = (unsigned char)text[i] < ' ' || text[i] == '\x7f' ? '?' : text[i];
    return at;
}

static size_t put_number(size_t at, uint64_t number)
{
    char digits[24] = "";
    text_append_number(digits, sizeof digits, number);
    return put(at, digits, sizeof digits);
}

static size_t put_xray_prefix(void)
{
    return put(put_number(put(0, "==", SIZE_MAX), (uint64_t)sys(SYS_getpid)), "==XRay: ", SIZE_MAX);
}

static size_t compose(size_t at, const char *format, va_list arguments)
{
    for (const char *rest; *format; format = rest) {
        if ((rest = text_after(format, "%lu"))) {
            at = put_number(at, va_arg(arguments, unsigned long));
        } else if ((rest = text_after(format, "%s"))) {
            at = put(at, va_arg(arguments, const char *), SIZE_MAX);
        } else if ((rest = text_after(format, "%.*s"))) {
            size_t size = (size_t)va_arg(arguments, int);
            at = put(at, va_arg(arguments, const char *), size);
        } else {
            at = put(at, format, 1);
            rest = format + 1;
        }
    }
    line[at] = '\n';
    return at + 1;
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = compose(put_xray_prefix(), format, arguments);
    va_end(arguments);
    write_line(size);
}

void say_as_fluoro(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = compose(put(0, "fluoro: ", SIZE_MAX), format, arguments);
    va_end(arguments);
    write_line(size);
}

static bool said_before(size_t size)
{
    static uint64_t hashes[REMEMBERED];
    static size_t count;
    uint64_t hash = UINT64_C(0xcbf29ce484222325); // FNV-1a
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)line[i]) * UINT64_C(0x100000001b3);
    for (size_t i = 0; i < REMEMBERED; i++)
        if (hashes[i] == hash)
            return true;
    hashes[count++ % REMEMBERED] = hash;
    return false;
}

void say_once(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = compose(put_xray_prefix(), format, arguments);
    va_end(arguments);
    if (!said_before(size))
        write_line(size);
}

// strerror may allocate, and takes the locale's lock.
const char *say_error(long result)
{
    static const struct {
        int number;
        const char *text;
    } known[] = {
        {EACCES, "permission denied"},
        {EDQUOT, "disk quota exceeded"},
        {EFBIG, "file too large"},
        {EISDIR, "it is a directory"},
        {EMFILE, "too many open files"},
        {ENAMETOOLONG, "file name too long"},
        {EPERM, "operation not permitted"},
        {ENOENT, "no such file or folder"},
        {ENOMEM, "out of memory"},
        {ENOSPC, "no space left on device"},
        {ENOTDIR, "not a directory"},
        {EROFS, "read-only file system"},
        {ESTALE, "it has been replaced"},
        {EBUSY, "a recording is writing it"},
        {ENXIO, "nothing is reading it"},
        {EPIPE, "its reader has gone"},
        {EAGAIN, "its reader has stopped reading"},
    };
    static char other[32];
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].number == -result)
            return known[i].text;
    other[0] = '\0';
    text_append(other, sizeof other, "errno ");
    text_append_number(other, sizeof other, (uint64_t)-result);
    return other;
}
