#include "record/channel.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/memory.h"
#include "collect/host.h"
#include "collect/proc.h"
#include "format/handover.h"

enum { BACKLOG = 4096, REQUEST_TIMEOUT_US = 200000 };

struct reply {
    uint32_t answer;
    char message[sizeof((struct error *)0)->message];
};

static socklen_t address_of(pid_t name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "fluoro/%ju/%d",
                          (uintmax_t)proc_stat(getpid(), "ns/pid").st_ino, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

static struct ucred peer_of(int connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}

static int listen_at(const struct sockaddr_un *address, socklen_t size)
{
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener >= 0 && bind(listener, (const struct sockaddr *)address, size) == 0 &&
        listen(listener, BACKLOG) == 0)
        return listener;
    close_fd(&listener);
    return -1;
}

int channel_listen(pid_t name)
{
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);
    return listen_at(&address, size);
}

static bool receive(struct channel_request *request)
{
    struct timeval timeout = {.tv_usec = REQUEST_TIMEOUT_US};
    setsockopt(request->connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    union one_descriptor control = {0};
    struct iovec part = {&request->pid, sizeof request->pid};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(request->connection, &message, MSG_CMSG_CLOEXEC);
    if (size >= 0 && message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&request->file, CMSG_DATA(&control.header), sizeof request->file);
    return size == sizeof request->pid;
}

// Returns -1 if there is none. accept4() would make a socket before it found that out.
static int next_connection(int listener)
{
    return listener >= 0 && poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) > 0
               ? accept4(listener, NULL, NULL, SOCK_CLOEXEC)
               : -1;
}

bool channel_accept(int listener, struct channel_request *request)
{
    *request = (struct channel_request){next_connection(listener), -1, 0};
    if (request->connection < 0)
        return false;
    uid_t user = peer_of(request->connection).uid;
    if ((user == geteuid() || user == 0) && receive(request))
        return true;
    channel_close(request);
    return false;
}

void channel_answer(const struct channel_request *request, enum channel_answer answer,
                    const char *message)
{
    struct reply reply = {.answer = answer};
    snprintf(reply.message, sizeof reply.message, "%s", message);
    send(request->connection, &reply, sizeof reply, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void channel_close(const struct channel_request *request)
{
    close_fd(&request->connection);
    close_fd(&request->file);
}

// Sends a number, and with it a descriptor unless that is -1.
static bool send_request(int connection, pid_t pid, int file)
{
    union one_descriptor control = {.header = {CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    struct iovec part = {&pid, sizeof pid};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = file < 0 ? 0 : sizeof control};
    return sendmsg(connection, &message, MSG_NOSIGNAL) == sizeof pid;
}

static enum channel_answer ask_one(pid_t name, pid_t pid, int file, struct error *err)
{
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);
    SCOPED(close_fd) int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connect(connection, (struct sockaddr *)&address, size) != 0)
        return ANSWER_NOT_OURS;
    struct reply reply = {0};
    if (geteuid() != 0 && peer_of(connection).uid != geteuid())
        error_set(
            err, ERR_IO,
            "the recorder of process %d belongs to another user; run as that user, or with sudo",
            pid);
    else if (!send_request(connection, pid, file) ||
             recv(connection, &reply, sizeof reply, 0) != sizeof reply)
        error_set(err, ERR_IO, "the recording of process %d has just ended; read its own file",
                  pid);
    else if (reply.answer < ANSWER_FAILED)
        return reply.answer;
    else
        error_set(err, ERR_IO, "%.*s", (int)sizeof reply.message - 1, reply.message);
    return ANSWER_FAILED;
}

// A recorder is named after an ancestor of each process that it traces, unless that is an orphan.
enum channel_answer channel_ask(pid_t pid, int file, struct error *err)
{
    enum channel_answer answer = ANSWER_NOT_OURS;
    for (pid_t name = pid; name > 0 && answer == ANSWER_NOT_OURS;
         name = (pid_t)proc_status(name, "PPid"))
        answer = ask_one(name, pid, file, err);
    pid_t host = answer == ANSWER_NOT_OURS ? host_recorder_of(pid) : 0;
    return host ? ask_one(host, pid, file, err) : answer;
}

int handover_listen(uint64_t nonce)
{
    struct sockaddr_un address;
    socklen_t size = handover_address(nonce, &address);
    return listen_at(&address, size);
}

// Anyone may connect, so only those who could be ours are given time to speak.
bool handover_accept(int listener, struct handover_request *request)
{
    for (int connection; (connection = next_connection(listener)) >= 0; close(connection)) {
        struct ucred peer = peer_of(connection);
        *request = (struct handover_request){connection, peer.pid, peer.uid, EACCES};
        struct pollfd spoken = {connection, POLLIN, 0};
        if (peer.uid != geteuid() ||
            (poll(&spoken, 1, REQUEST_TIMEOUT_US / 1000) > 0 &&
             recv(connection, &request->error, sizeof request->error, 0) == sizeof request->error))
            return true;
    }
    return false;
}

void handover_answer(const struct handover_request *request, int arena)
{
    if (arena >= 0)
        send_request(request->connection, 0, arena);
    close(request->connection);
}
