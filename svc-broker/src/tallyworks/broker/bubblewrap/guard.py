"""Tightens a new sandbox from outside, in ways for which bubblewrap has no option.

`python guard.py USER_NAMESPACE NAMESPACE routes|devices VALUE...`, with namespaces as open descriptors.
It is a program of its own because a process with threads cannot enter a user namespace.
"""

import ctypes
import os
import socket
import struct
import sys

RTM_NEWROUTE = 24
REQUEST_ACK_CREATE = 0x1 | 0x4 | 0x400
RT_TABLE_MAIN = 254
RTPROT_STATIC = 4
RTN_PROHIBIT = 8
RTA_DST = 1
MS_RDONLY, MS_REMOUNT, MS_BIND = 1, 32, 4096

libc = ctypes.CDLL(None, use_errno=True)


def check(status: int) -> None:
    if status:
        sys.exit(os.strerror(ctypes.get_errno()))


def prohibit(network: str) -> None:
    address, _, length = network.partition("/")
    route = struct.pack(
        "8BI", socket.AF_INET, int(length), 0, 0, RT_TABLE_MAIN, RTPROT_STATIC, 0, RTN_PROHIBIT, 0
    )
    route += struct.pack("HH4s", 8, RTA_DST, socket.inet_aton(address))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as link:
        link.send(struct.pack("IHHII", 16 + len(route), RTM_NEWROUTE, REQUEST_ACK_CREATE, 0, 0) + route)
        if error := struct.unpack_from("i", link.recv(4096), 16)[0]:
            sys.exit(os.strerror(-error))


def freeze(device: str) -> None:
    """The device still works, but its owner can no longer change its mode, which is the host's too."""
    locked = os.statvfs(device).f_flag & (os.ST_NOSUID | os.ST_NOEXEC)
    check(libc.mount(None, device.encode(), None, MS_REMOUNT | MS_BIND | MS_RDONLY | locked, None))


if __name__ == "__main__":
    for descriptor in sys.argv[1:3]:
        check(libc.setns(int(descriptor), 0))
    for value in sys.argv[4:]:
        {"routes": prohibit, "devices": freeze}[sys.argv[3]](value)
