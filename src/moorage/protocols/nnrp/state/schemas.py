"""The schemas that sessions and typed frames may be bound to."""

from collections.abc import Iterable

from moorage.protocols.nnrp.errors import RefusedError
from moorage.protocols.nnrp.payload import APPEND, TOKEN_SCHEMA
from moorage.protocols.nnrp.wire import ErrorCode, Profile, SchemaDescriptor

Schema = tuple[int, int]
"""An id and a version."""

_STANDARD = SchemaDescriptor(
    *TOKEN_SCHEMA, Profile.TOKEN, default_stream_semantics=APPEND, schema_hash=0x6E6E7270746F6B33
)


class SchemaRegistry:
    """It starts with the token schema. Refusals are `RefusedError`s with the schema codes."""

    def __init__(self) -> None:
        self._schemas = {TOKEN_SCHEMA: _STANDARD}
        self._dependencies: dict[Schema, frozenset[Schema]] = {}

    def install(self, descriptor: SchemaDescriptor, depends_on: Iterable[Schema] = ()) -> None:
        schema, needed = (descriptor.schema_id, descriptor.schema_version), frozenset(depends_on)
        if descriptor.profile_id > max(Profile):
            raise RefusedError(ErrorCode.SCHEMA_UPDATE_REJECTED, f"{schema} has no known profile.")
        if not descriptor.min_version_major <= 1 <= descriptor.max_version_major:
            raise RefusedError(ErrorCode.SCHEMA_INCOMPATIBLE, f"{schema} is not for NNRP/1.")
        if missing := needed - self._schemas.keys():
            raise RefusedError(
                ErrorCode.SCHEMA_DEPENDENCY_MISSING, f"{schema} needs schema {min(missing)}."
            )
        old = self._schemas.setdefault(schema, descriptor)
        if (old.schema_hash, old.profile_id) != (descriptor.schema_hash, descriptor.profile_id):
            raise RefusedError(ErrorCode.SCHEMA_HASH_CONFLICT, f"Another {schema} is installed.")
        self._dependencies.setdefault(schema, needed)

    def get(self, schema: Schema) -> SchemaDescriptor:
        if schema in self._schemas:
            return self._schemas[schema]
        if any(known == schema[0] for known, _ in self._schemas):
            raise RefusedError(ErrorCode.SCHEMA_VERSION_UNKNOWN, f"{schema} is an unknown version.")
        raise RefusedError(ErrorCode.SCHEMA_UNKNOWN, f"Schema {schema} is unknown.")

    def invalidate(self, schema: Schema) -> None:
        """Remove it, and whatever depends on it."""
        self.get(schema)
        del self._schemas[schema]
        self._dependencies.pop(schema, None)
        for other, needed in list(self._dependencies.items()):
            if schema in needed and other in self._schemas:
                self.invalidate(other)

    def check_binding(self, profile: int, schema: Schema) -> None:
        if schema == (0, 0) and profile != Profile.TOKEN:
            return
        if self.get(schema).profile_id != profile:
            raise RefusedError(ErrorCode.SCHEMA_INCOMPATIBLE, f"{schema} is for another profile.")
