"""The eight routes (§10), below a Runtime's base URL."""

IDENTITY = "/.well-known/ripdock/runtime-identity"
METADATA = "/.well-known/ripdock/runtime-metadata"
REQUEST = "/ripdock/pairing/request"
STATUS = "/ripdock/pairing/status"
PAIR = "/ripdock/app/pair/{code}"
APP = "/ripdock/app"
UPLOAD = "/ripdock/transfer/{transfer}/{role}"
ARTIFACT = "/ripdock/transfer/{transfer}/artifact"


def socket_url(base_url: str, route: str) -> str:
    return f"wss{base_url.removeprefix('https')}{route}"
