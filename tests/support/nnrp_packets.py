"""Random NNRP structures, made from the declared layouts."""

import contextlib

from msgspec.structs import replace

from moorage.protocols.nnrp import MalformedError
from moorage.protocols.nnrp.wire import METADATA, MessageType, Packet


def any_layout(chance, form, zeros=0.3):
    def value(field):
        if field.values:
            return chance.choice(sorted(field.values))
        if chance.random() < zeros:
            return 0
        bits = chance.getrandbits(2 if field.counts_body else chance.choice([2, 8 * field.size]))
        return bits - 2**15 if field.is_signed else bits & (field.mask or -1)

    return form(*map(value, form.fields))


def any_packet(chance, kind=None):
    """One that the codec accepts. Its ids are small, so that packets often meet."""
    kind = kind or chance.choice(list(MessageType))
    form = METADATA[kind]
    while True:
        meta = form and any_layout(chance, form, zeros=chance.random())
        size = sum(getattr(meta, name) for name in form.body_fields) if form else 0
        if kind is MessageType.FRAME_SUBMIT:
            meta, size = replace(meta, payload_kind_bitmap=1), chance.randrange(9)
        packet = Packet(
            kind, meta, chance.randbytes(size), chance.randrange(3), chance.randrange(4)
        )
        with contextlib.suppress(MalformedError):
            Packet.decode(packet.encode())
            return packet
