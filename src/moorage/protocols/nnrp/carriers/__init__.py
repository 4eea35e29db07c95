"""The transports that move packets: TCP, TLS, Unix sockets, WebSocket and QUIC."""
