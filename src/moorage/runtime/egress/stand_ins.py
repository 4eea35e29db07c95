"""The addresses that a sandbox's resolver hands out, each of which stands for a host's name."""

# 198.18.0.0/15, which RFC 2544 sets aside for benchmarks, and so is no real host's.
_FIRST, _COUNT = 18 << 16 | 1, (1 << 17) - 2


class StandIns:
    """When the range is used up, the oldest address is given to the new name."""

    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def address_for(self, name: str) -> str:
        if name not in self._addresses:
            if len(self._addresses) < _COUNT:
                number = _FIRST + len(self._addresses)
                address = "198.{}.{}.{}".format(*number.to_bytes(3, "big"))
            else:
                address = self._addresses.pop(next(iter(self._addresses)))
            self._addresses[name], self._names[address] = address, name
        return self._addresses[name]

    def name_of(self, address: str) -> str:
        """An address that stands for nothing is its own name."""
        return self._names.get(address, address)
