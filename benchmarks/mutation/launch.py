"""Stands in for a client's process: has the host fork one, and ends with its status."""

import _socket  # `socket` takes longer to import than all the rest of this takes to run.
import marshal
import os
import sys

host = _socket.socket(_socket.AF_UNIX)
host.connect(sys.argv[1])
streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
request = marshal.dumps((sys.argv[2:], dict(os.environ), os.getcwd()))
host.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
os._exit((host.recv(1) or b"\x01")[0])
