import pytest

from moorage.core.sandbox import ExecRequest
from moorage.sandbox.shell_state import ShellCarrier


@pytest.mark.parametrize(
    ("lengths", "carried"), [([32768], "A"), ([32769, 1], "B"), ([32768] * 4 + [1], "ABCE")]
)
def test_variables_carry_over_up_to_their_limits(lengths, carried):
    exports = [
        f'declare -x {name}="{"x" * n}"\n' for name, n in zip("ABCDE", lengths, strict=False)
    ]
    report = f"/f\0{''.join(exports)}\0".encode()
    state, notes = ShellCarrier("/f", {"PATH": "/bin"}, "/r").read(ExecRequest(b"cd", 1), report)
    assert "".join(state.variables) == carried
    assert bool(notes) == (len(carried) < len(lengths))
