"""Deciding which hosts a command may reach."""

from collections.abc import Callable, Collection, Mapping
from functools import cache

from moorage.core.documents import DocumentStore
from moorage.core.errors import MoorageError
from moorage.core.events import ApprovalRequested, Concern
from moorage.core.hosts import LOOPBACK, Host, parse_pattern
from moorage.core.settings import Network
from moorage.runtime.egress.programs import Caller, Connection, Way
from moorage.runtime.log.recorder import Recorder
from moorage.runtime.policy.rules import RuleBook
from moorage.runtime.private_state import PrivateState

_NEXT_SESSION = "next"
_ALLOW = "the user can list it under network.allow in the settings."


class HostRefusedError(MoorageError):
    code = "host_refused"


class UnlistedAddressError(HostRefusedError):
    """It is plainly private, and nothing of the user's names it."""


class HostPolicy:
    """A host that is approved once is allowed to its session, in this copy of the workspace.

    `package_hosts` are those that the user's package managers use. They may be private, and are
    still asked about like any other. `environ` may name the user's own proxy.
    """

    def __init__(
        self,
        settings: Network,
        rules: RuleBook,
        documents: DocumentStore,
        environ: Mapping[str, str],
        package_hosts: Callable[[], Collection[str]],
    ) -> None:
        self._settings = settings
        self._rules = rules
        self._environ = environ
        self._package_hosts = cache(package_hosts)
        self._grants = PrivateState(documents, "hosts", list[str])
        self._private = (*settings.private, *filter(_names_a_private_place, settings.allow))
        private = {parse_pattern(pattern).name for pattern in self._private}
        self.direct = ",".join(name for name in LOOPBACK if name not in private)
        """The names that mean the sandbox's own loopback, where only the proxy leads out."""

    async def dial(self, caller: Caller, host: Host, way: Way) -> Connection:
        from moorage.core.addresses import PrivateAddressError, is_plainly_private
        from moorage.runtime.egress.upstream import connect

        is_listed = host.is_among(self._private)
        allow_private = is_listed or host.is_among(self._package_hosts())
        if not allow_private and is_plainly_private(host.name):
            raise UnlistedAddressError(f"{host.pattern} is a private address.", _remedy(host))
        if not self._settings.enabled or host.is_among(self._settings.deny, on_any_port=True):
            raise HostRefusedError(f"The settings forbid connecting to {host.pattern}.")
        asked = Host("localhost", host.port) if host.is_loopback else host
        if not (is_listed or self._is_allowed(caller, asked)):
            await self._ask(caller, asked)
        try:
            return await connect(host, way, self._environ, allow_private=allow_private)
        except PrivateAddressError as error:
            raise HostRefusedError(error.cause, _remedy(host)) from error

    async def grant_later(self, recorder: Recorder, request: ApprovalRequested) -> None:
        self._grant(request.subject, recorder.session)
        # Whoever approves an `exec` will run it again, and that starts another session.
        if recorder.progress.execution and recorder.progress.execution.started.call is None:
            self._grant(request.subject, _NEXT_SESSION)

    def _is_allowed(self, caller: Caller, host: Host) -> bool:
        if caller.mode == "trust" or host.is_among((*self._settings.allow, *self._rules.hosts)):
            return True
        if host.is_among(caller.hosts):
            return True
        holders = self._grants.read().get(host.pattern, [])
        if caller.session not in holders and _NEXT_SESSION in holders and caller.questions:
            with self._grants.changing() as grants:
                if _NEXT_SESSION in (holders := grants.get(host.pattern, [])):
                    holders[holders.index(_NEXT_SESSION)] = caller.session
        return caller.session in holders

    async def _ask(self, caller: Caller, host: Host) -> None:
        name = host.pattern
        if caller.mode == "read-only":
            raise HostRefusedError(
                f"{name} is not allowed, and this session is read-only.", f"To allow it, {_ALLOW}"
            )
        if caller.questions is None:
            raise HostRefusedError(
                f"{name} is not allowed, and a background job cannot ask.",
                f"Reach it from an ordinary command first, or {_ALLOW}",
            )
        concern = Concern("host", f"Connects to a new host, {name}")
        decision = await caller.questions.ask("host", name, concern)
        if decision is None:
            raise HostRefusedError(f"Connecting to {name} needs approval, so it was refused.")
        if not decision.approved:
            raise HostRefusedError(f"The user did not allow {name}.")
        self._grant(name, caller.session)

    def _grant(self, name: str, holder: str) -> None:
        with self._grants.changing() as grants:
            if holder not in grants.setdefault(name, []):
                grants[name].append(holder)


def _remedy(host: Host) -> str:
    return f'Only the user can allow it, with "{host.pattern}" in network.private in the settings.'


def _names_a_private_place(pattern: str) -> bool:
    """Whoever allows `localhost:8080` or `10.0.0.5` knows that it is private."""
    from moorage.core.addresses import is_plainly_private

    return is_plainly_private(parse_pattern(pattern).name)
