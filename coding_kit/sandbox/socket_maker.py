"""Make sockets in commands' network namespaces, and hand them to the server.

Usage: python -c SOURCE, with a socket as standard input. Each message there carries a namespace
and a channel, which a child of this process then serves. Each byte that arrives on the channel is
an address family. The answer is one byte, with a descriptor unless there is no such family.

Only a process with one thread can enter a namespace, so the server cannot. No command can see
this process. The server passes this file as text, since it may lie in a workspace.
"""

import ctypes
import fcntl
import os
import signal
import socket
import sys

assert sys.platform == "linux"

NS_GET_USERNS = 0xB701
setns = ctypes.CDLL(None).setns


def serve(namespace: int, channel: socket.socket) -> None:
    # Being the user who made the outer one is what gives the right to enter the inner.
    for descriptor in (fcntl.ioctl(namespace, NS_GET_USERNS), namespace):
        if setns(descriptor, 0) == -1:
            return
    while family := channel.recv(1):
        try:
            made = socket.socket(family[0])
        except OSError:
            channel.sendall(family)
            continue
        with made:
            socket.send_fds(channel, [family], [made.fileno()])


def main(orders: socket.socket) -> None:
    """A fork takes a twentieth of the time that Python takes to start."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(orders, 1, 2)[1]:
        if not os.fork():
            try:
                orders.close()
                serve(descriptors[0], socket.socket(fileno=descriptors[1]))
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    main(socket.socket(fileno=0))
