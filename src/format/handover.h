// How a launched process gets the arena when it cannot open it through the recorder's /proc, as in
// a user namespace, a chroot or a container with a /proc of its own.
//
// It connects to a local socket with no file, and sends the errno with which it failed, as an int.
// The recorder answers with a message that holds the arena's descriptor, or just closes. Either way
// it then knows which process is not being recorded, and why.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

// Anyone can list such addresses, so this shows only half of the nonce.
static inline socklen_t handover_address(uint64_t nonce, struct sockaddr_un *address)
{
    static const char prefix[] = "\0fluoro/arena/";
    size_t length = 0;
    address->sun_family = AF_UNIX;
    for (; length < sizeof prefix - 1; length++)
        address->sun_path[length] = prefix[length];
    for (int shift = 60; shift >= 32; shift -= 4)
        address->sun_path[length++] = "0123456789abcdef"[nonce >> shift & 15];
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}

// Room for the control message that carries one descriptor.
union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};
