"""Making a new input out of known ones, for when no coverage guides the search."""

import re

_TOKEN = re.compile(rb'"[^"\n]*"|-?\w+|.', re.DOTALL)
_AWKWARD = [
    *rb'null true 0 -1 1.5 1e999 nan "" [] {} [[]] {"a":1} "\ud800" "\u0000" "\u001b"'.split(),
    *rb'"http://[" "{" ".." &a *a <<: !!int !!float !!map !!set !!binary \ % .. /'.split(),
    *(b"", b" ", b"\0", b"\r", b"\n", b"\n\n", b"\x1b", b"\xff", "\u2028é🙂".encode()),
    *(b"%d" % 2**bits for bits in (16, 32, 63, 64)),
    *(b"9" * 5000, b"0x" + b"f" * 5000, b"n" * 300, b"[" * 2000 + b"]" * 2000),
]


def mutated(data, seeds, random):
    tokens = _TOKEN.findall(data)
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        at = random.randint(0, len(tokens))
        span = slice(at, at + random.choice([0, 1, 1, 1, 2, 5]))
        match random.randrange(6):
            case 0 | 1 | 2:
                tokens[span] = [random.choice(_AWKWARD)]
            case 3:
                donor = _TOKEN.findall(random.choice(seeds))
                start = random.randrange(len(donor))
                tokens[span] = donor[start : start + random.choice([1, 1, 3, 30])]
            case 4:
                tokens[span] *= random.choice([0, 2, 200])
            case 5:
                tokens[span] = [random.randbytes(len(b"".join(tokens[span])))]
    return b"".join(tokens)
