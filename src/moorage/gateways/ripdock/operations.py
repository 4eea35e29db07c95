"""The operator's operations on the HTTP API. The RipDock listener serves none of them."""

from msgspec import Struct
from msgspec.structs import asdict

from moorage.core.catalog import WorkspaceInfo
from moorage.gateways.api.operations import Call, Operations
from moorage.gateways.api.workspaces import described
from moorage.gateways.ripdock.trust.devices import Grant
from moorage.gateways.ripdock.trust.operator import DeviceInfo, Operator, Pairing
from moorage.gateways.ripdock.trust.registry import Listener
from moorage.protocols.ripdock.admission import Scope

_DEVICES = "/v1/devices"
_DEVICE = _DEVICES + "/{device}"


class PairingWithQr(Pairing, frozen=True):
    """`qr` has the rows of `payload` as a QR code, with 1 for dark. Add a light border of 4."""

    qr: list[str]


class Permissions(Struct, forbid_unknown_fields=True):
    """Each list that is given replaces the Device's own."""

    scopes: list[Scope] | None = None
    grants: list[Grant] | None = None


def device_operations(operator: Operator, listener: Listener, workspace: str) -> Operations:
    operations = Operations()

    @operations.add("GET", _DEVICES + "/workspace")
    async def get_devices_workspace(call: Call) -> WorkspaceInfo:
        """Describe the one workspace that this server's Devices work in."""
        return await described(call, workspace)

    @operations.add("GET", _DEVICES)
    async def list_devices(call: Call) -> list[DeviceInfo]:
        """List the RipDock Devices that are paired or ask to be, newest first."""
        return await operator.devices()

    @operations.add("POST", _DEVICES + "/pairings", status=201)
    async def start_pairing(call: Call) -> PairingWithQr:
        """Make a pairing code for one Device.

        The Device that uses it is listed with this `invitation`, and still needs approval.
        """
        made = await operator.invite(listener)
        return PairingWithQr(**asdict(made), qr=made.modules())

    @operations.add("POST", _DEVICE + "/approve")
    async def approve_device(call: Call) -> DeviceInfo:
        """Trust a Device."""
        return await operator.approve(call.part("device"))

    @operations.add("POST", _DEVICE + "/reject")
    async def reject_device(call: Call) -> DeviceInfo:
        """Turn down a request to pair."""
        return await operator.reject(call.part("device"))

    @operations.add("POST", _DEVICE + "/revoke")
    async def revoke_device(call: Call) -> DeviceInfo:
        """End a Device's trust and its connection. It cannot ask again."""
        return await operator.revoke(call.part("device"))

    @operations.add("PATCH", _DEVICE)
    async def change_device(call: Call, body: Permissions) -> DeviceInfo:
        """Set what a Device may do."""
        return await operator.permit(call.part("device"), body.scopes, body.grants)

    @operations.add("DELETE", _DEVICE)
    async def forget_device(call: Call) -> DeviceInfo:
        """Remove a Device's record. It loses its trust, and may ask to pair again."""
        return await operator.forget(call.part("device"))

    return operations
