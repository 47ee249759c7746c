"""Define permissions, and the principal that holds them."""

from typing import Literal, get_args
from unicodedata import normalize

from msgspec import Struct

from beliefdb.errors import Forbidden, format_value

Permission = Literal["read", "write", "admin"]
# In ascending order: each permission implies those before it.
PERMISSIONS: tuple[Permission, ...] = get_args(Permission)


class Principal(Struct, frozen=True):
    """Describe the sender of a request and what it is authorized to do."""

    # The token's name, which is recorded in each entry, or None without a token.
    actor: str | None
    permissions: frozenset[Permission]
    # The principal can access only the beliefs whose names start with this prefix.
    prefix: str = ""

    def require_permission(self, permission: Permission) -> None:
        """Raise `Forbidden` unless the principal has `permission`."""
        if permission not in self.permissions:
            raise Forbidden(f"the token {format_value(self.actor)} lacks the {permission} right")

    def check_name_in_scope(self, name: str) -> str:
        """Return `name`, or raise `Forbidden` if it does not start with the principal's prefix.

        Call this before looking the belief up. Otherwise the response reveals whether the belief exists.
        """
        if not normalize("NFC", name).startswith(self.prefix):
            raise Forbidden(
                f"the token {format_value(self.actor)} is restricted to names that start with "
                f"{format_value(self.prefix)}, and {format_value(name)} does not"
            )
        return name

    def restrict_prefix(self, prefix: str) -> str:
        """Return the longer of `prefix` and the principal's prefix, or raise `Forbidden` if they diverge."""
        if self.prefix.startswith(prefix):
            return self.prefix
        return self.check_name_in_scope(prefix)


# The principal for direct database access, and for requests to a server that has no tokens.
OWNER = Principal(None, frozenset(PERMISSIONS))
