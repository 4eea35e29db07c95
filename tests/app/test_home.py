import pwd

import pytest

from moorage.app.home import find_home
from moorage.core.errors import UsageError


def test_a_user_with_no_home_is_told_what_to_set(monkeypatch):
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(UsageError, match="MOORAGE_HOME"):
        find_home({})
