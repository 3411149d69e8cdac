"""TCP keep-alive, for calls that are long and silent.

A NAT gateway forgets a connection after 350 s of silence, and the answer is then lost. The
kernel's own first probe would come after two hours.
"""

import socket

_IDLE_S = 60
_INTERVAL_S = 30

BOTOCORE_SETTINGS = {
    "tcp_keepalive": True,
    "tcp_keepalive_idle": _IDLE_S,
    "tcp_keepalive_interval": _INTERVAL_S,
}

# macOS calls the idle time TCP_KEEPALIVE.
_TIMES = {"TCP_KEEPIDLE": _IDLE_S, "TCP_KEEPALIVE": _IDLE_S, "TCP_KEEPINTVL": _INTERVAL_S}
SOCKET_OPTIONS = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), seconds)
        for name, seconds in _TIMES.items()
        if hasattr(socket, name)
    ),
]
