/* Plain UDP multicast with segmentation offload both ways: no header, no repair, no flow control.
   It shows what the kernel can carry. Each datagram starts with the size of its messages. */
#define _GNU_SOURCE
#include "peer.h"
#include <arpa/inet.h>
#include <netinet/udp.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#define DATAGRAM 1472
#define BURST 44
#define PREFIX sizeof(uint64_t)

static struct setup setup;
static int out, in;
static char burst[BURST * DATAGRAM];
static size_t filled, message_size, stride;

static void set(int socket, int level, int option, int value) {
    require(setsockopt(socket, level, option, &value, sizeof value) == 0, "set an option");
}

static struct sockaddr_in group(enum channel channel) {
    return (struct sockaddr_in){AF_INET, htons(40000 + channel), {htonl(0xef4e0001 + channel)}};
}

void peer_open(const struct setup *given) {
    setup = *given;
    struct in_addr interface = {inet_addr(setup.address)};
    if (setup.out != NONE) {
        struct sockaddr_in to = group(setup.out);
        out = socket(AF_INET, SOCK_DGRAM, 0);
        set(out, SOL_SOCKET, SO_SNDBUF, 4 << 20);
        setsockopt(out, IPPROTO_IP, IP_MULTICAST_IF, &interface, sizeof interface);
        require(connect(out, (struct sockaddr *)&to, sizeof to) == 0, "connect");
    }
    if (setup.in != NONE) {
        struct sockaddr_in from = group(setup.in);
        struct ip_mreq membership = {from.sin_addr, interface};
        struct timeval timeout = {.tv_usec = 50000};
        in = socket(AF_INET, SOCK_DGRAM, 0);
        set(in, SOL_SOCKET, SO_RCVBUF, 4 << 20);
        set(in, SOL_UDP, UDP_GRO, 1);
        setsockopt(in, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
        require(bind(in, (struct sockaddr *)&from, sizeof from) == 0, "bind");
        require(setsockopt(in, IPPROTO_IP, IP_ADD_MEMBERSHIP, &membership, sizeof membership) == 0, "join");
    }
}

void peer_await_receivers(void) {}

void peer_flush(void) {
    if (filled) send(out, burst, filled, 0);
    filled = 0;
}

static size_t stride_of(size_t size) { return PREFIX + (DATAGRAM - PREFIX) / size * size; }

void peer_send(const void *message, size_t size) {
    static size_t room;
    if (size != message_size) {
        peer_flush();
        message_size = size;
        stride = stride_of(size);
        if (setup.batch) set(out, SOL_UDP, UDP_SEGMENT, stride);
    }
    if (!filled || !room) {
        memcpy(burst + filled, &(uint64_t){size}, PREFIX);
        filled += PREFIX;
        room = stride - PREFIX;
    }
    memcpy(burst + filled, message, size);
    filled += size;
    room -= size;
    if (!setup.batch || (!room && (filled + stride > sizeof burst))) peer_flush();
}

void peer_poll(void) {
    static char buffer[1 << 16];
    ssize_t length = setup.in == NONE ? 0 : recv(in, buffer, sizeof buffer, setup.spin ? MSG_DONTWAIT : 0);
    for (ssize_t at = 0; at < length;) {
        uint64_t size;
        memcpy(&size, buffer + at, PREFIX);
        ssize_t end = at + stride_of(size);
        for (at += PREFIX; at < end && at < length; at += size) on_message(buffer + at, size);
    }
}

void peer_close(void) {}
