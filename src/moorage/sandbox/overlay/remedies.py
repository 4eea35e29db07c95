"""Explaining why the kernel refused a sandbox."""

import errno
import os

from moorage.core.errors import SandboxError
from moorage.core.text import inert_line

_APPARMOR = (
    "AppArmor restricts user namespaces here, as Ubuntu does since 24.04. Give this Python an "
    "AppArmor profile with the rule `userns,` (see docs/sandbox.md), or run "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
)
_CONTAINER = (
    "Moorage needs user namespaces. In a container, start it with `--security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`. "
    "Elsewhere, check that the sysctls user.max_user_namespaces and "
    "kernel.unprivileged_userns_clone are not 0."
)
_OVERLAY = (
    "Moorage needs overlayfs (Linux 5.12 or later), MOORAGE_HOME on a local filesystem such as "
    "ext4, XFS or Btrfs (in a container, a volume), and a folder with nothing mounted inside it."
)


def refusal(code: int, cause: str) -> SandboxError:
    return SandboxError(f"The sandbox failed: {inert_line(cause)}.", _remedy(code, cause))


def _remedy(code: int, cause: str) -> str:
    if code in (errno.ENOSPC, errno.EDQUOT) and not cause.startswith("clone"):
        return "Free some space on the disk that holds MOORAGE_HOME."
    if code == errno.ENOSYS or cause.startswith(("fsopen", "fsconfig")):
        return _OVERLAY
    if code in (errno.EPERM, errno.EACCES) and _apparmor_restricts():
        return _APPARMOR
    if code in (errno.EPERM, errno.EACCES, errno.EROFS) or cause.startswith("clone"):
        return _CONTAINER
    return "Try again; a new sandbox is made for the next command."


def _apparmor_restricts() -> bool:
    try:
        with open("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") as setting:
            return setting.read().strip() == "1" and os.geteuid() != 0
    except OSError:
        return False
