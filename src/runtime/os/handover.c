#include "runtime/os/handover.h"

#include <sys/prctl.h>
#include <sys/time.h>

#include "format/handover.h"
#include "runtime/os/sys.h"

// Once the recorder has gone, another user may have taken its address.
static bool is_trusted(long connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    sys(SYS_getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.uid == 0 || peer.uid == sys(SYS_geteuid);
}

static long receive_descriptor(long connection)
{
    char byte;
    int fd = -1;
    union one_descriptor control = {0};
    struct iovec part = {&byte, sizeof byte};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof fd)};
    if (sys(SYS_recvmsg, connection, &message, MSG_CMSG_CLOEXEC) > 0 &&
        control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

long handover_ask(uint64_t nonce, int error)
{
    // Sockets are the first thing that a sandbox forbids.
    if (sys(SYS_prctl, PR_GET_SECCOMP) > 0)
        return -1;
    long connection = sys(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
    if (connection < 0)
        return connection;
    const struct timeval patience = {.tv_sec = 2};
    sys(SYS_setsockopt, connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    sys(SYS_setsockopt, connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    struct sockaddr_un address;
    socklen_t size = handover_address(nonce, &address);
    long fd = -1;
    if (sys(SYS_connect, connection, &address, size) == 0 && is_trusted(connection) &&
        sys(SYS_sendto, connection, &error, sizeof error, MSG_NOSIGNAL) > 0)
        fd = receive_descriptor(connection);
    sys(SYS_close, connection);
    return fd;
}
