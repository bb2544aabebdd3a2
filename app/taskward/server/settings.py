"""The server's settings, each from the environment variable `TASKWARD_` and its name."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import timedelta
from functools import cached_property
from ipaddress import ip_network
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from taskward.a2a.options import Options
from taskward.dashboard.sign_on.options import SignOnOptions, clean_issuer
from taskward.domain.identity.admission import Listed, Lists
from taskward.domain.identity.caller import new_token
from taskward.domain.identity.presence import ABSENT_SECONDS
from taskward.domain.limits import Limits
from taskward.engine.runtime import RESERVED_CONNECTIONS
from taskward.engine.timers import Schedule
from taskward.home import Home, read_line, write_line
from taskward.notifications import urls
from taskward.storage.database import Database
from taskward.variables import unwrapped, unwrapped_path
from taskward.wire.workspaces import variables
from taskward.wire.workspaces.names import DEFAULT, NAME

if TYPE_CHECKING:
    from taskward.notifications.receivers import Receiver

_PREFIX = "TASKWARD_"
# The variables of clients and runners that resemble a setting.
_OF_CLIENTS = ("TOKEN", "OUTAGE_SECONDS")
# These take a suffix that names a workspace. The plain retention also counts for each that has none.
_OF_DEFAULT_ALONE = ("notify", "oidc_operators", "oidc_observers")
_FOR_A_WORKSPACE = (*_OF_DEFAULT_ALONE, "retention_days")
_MIN_TOKEN_LENGTH = 32
_SQLITE = "sqlite:///"
# A message quotes no value that may hold a password.
_UNQUOTED = (
    "database_url",
    "admin_token",
    "public_url",
    "push_allow",
    "oidc_issuer",
    "oidc_client_secret",
    "notify",
)
_LowerCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class BadSettings(Exception):
    """The message tells a person what to change."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, allow_inf_nan=False)

    database_url: SecretStr | None = None
    admin_token: SecretStr | None = None
    public_url: str | None = Field(default=None, pattern=r"^https?://[^\s/?#@]+(/[^\s?#]*)?$")
    rate_limit: float = Field(default=1000, ge=0)
    sweep_seconds: float = Field(default=1, ge=0)
    absent_seconds: float = Field(default=ABSENT_SECONDS, ge=1, le=365 * 86_400)
    retention_days: float | None = Field(default=None, gt=0, le=36_500)
    max_request_bytes: int = Field(default=Limits.request_bytes, gt=0)
    # Deeper values would overflow the stack of the code that copies and encodes them.
    max_nesting: int = Field(default=Limits.nesting, ge=3, le=200)
    max_result_bytes: int = Field(default=Limits.result_bytes, gt=0)
    max_file_bytes: int = Field(default=Limits.file_bytes, gt=0)
    a2a_deduplicate: bool = True
    push_allow: str = ""
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_operators: str = ""
    oidc_observers: str = ""
    notify: SecretStr | None = None
    pool_size: int = Field(default=10, gt=RESERVED_CONNECTIONS)
    lock_timeout_seconds: float = Field(default=5, gt=0, le=3600)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _LowerCase] = "info"
    log_format: Annotated[Literal["json", "text"] | None, _LowerCase] = None

    @model_validator(mode="before")
    @classmethod
    def _unwrap(cls, given: dict[str, Any]) -> dict[str, Any]:
        values = {
            name: _unwrapped(value) if isinstance(value, str) else value for name, value in given.items()
        }
        return {name: value for name, value in values.items() if value != ""}

    @field_validator("push_allow")
    @classmethod
    def _can_match(cls, entries: str) -> str:
        for entry in entries.replace(",", " ").split():
            if not re.fullmatch(r"[\w.-]+", entry):
                try:
                    ip_network(entry, strict=False)
                except ValueError:
                    raise ValueError(
                        f"`{entry}` is no host name, address or network; leave out any port"
                    ) from None
        return entries

    @field_validator("oidc_issuer")
    @classmethod
    def _is_an_issuer(cls, typed: str | None) -> str | None:
        return typed and clean_issuer(typed)

    @field_validator("oidc_operators", "oidc_observers")
    @classmethod
    def _is_a_list(cls, typed: str) -> str:
        Listed.parse(typed)
        return typed

    @classmethod
    def load(cls) -> "Settings":
        settings = cls._checked()
        settings.sign_on()  # Refuses a workspace's bad value, and a set-up that is half given.
        return settings

    @classmethod
    def _checked(cls, workspace: str | None = None, **given: Any) -> "Settings":
        try:
            return cls(**given)
        except ValidationError as error:
            faults = (
                _fault(str(each["loc"][0]), each["msg"], each["input"], workspace) for each in error.errors()
            )
            raise BadSettings(" ".join(faults)) from None

    @cached_property
    def _of_workspaces(self) -> dict[str, "Settings"]:
        """For `default` and each workspace that a variable names, whether or not it exists yet."""
        own = defaultdict[str, dict[str, str]](dict)
        for name in _FOR_A_WORKSPACE:
            for workspace, value in variables.by_workspace(_PREFIX + name.upper(), os.environ).items():
                own[workspace][name] = value
        # A copy, or settings would hold themselves and could not be compared.
        found = {DEFAULT: self.model_copy()}
        for workspace, given in own.items():
            withheld = {} if workspace == DEFAULT else dict.fromkeys(_OF_DEFAULT_ALONE, "")
            found[workspace] = self._checked(workspace, **(self.model_dump() | withheld | given))
        return found

    @classmethod
    def misspelt(cls) -> dict[str, str]:
        """Each variable that is no setting but looks like one, with the setting that it is nearest to."""
        known = [name.upper() for name in cls.model_fields]
        given = {name: variables.split(name)[0].removeprefix(_PREFIX) for name in _variables_given()}
        return {
            name: _PREFIX + nearest
            for name, plain in given.items()
            if plain not in (*known, *_OF_CLIENTS)
            for nearest in difflib.get_close_matches(plain, known, n=1)
        }

    @classmethod
    def idle_suffixes(cls, workspaces: Collection[str]) -> Iterator[str]:
        """A warning for each variable whose suffix does nothing, given the workspaces besides `default`."""
        misspelt = cls.misspelt()
        for name in _variables_given():
            plain, workspace = variables.split(name)
            if workspace is None or name in misspelt:
                continue
            if plain.removeprefix(_PREFIX).lower() not in _FOR_A_WORKSPACE:
                yield f"{name} is ignored, since {plain} can't be set for one workspace."
            elif not re.fullmatch(NAME, workspace):
                yield f"{name} is ignored, since no workspace can have that name."
            elif workspace != DEFAULT and workspace not in workspaces:
                yield f"{name} names no workspace. It applies once `{workspace}` is created."

    def open_database(self, *, reads_only: bool = False) -> Database:
        url = self.database_url.get_secret_value() if self.database_url else Home.locate().database
        return Database(
            url,
            pool_size=self.pool_size,
            lock_timeout=self.lock_timeout_seconds,
            absent_seconds=self.absent_seconds,
            limits=Limits(
                self.max_request_bytes, self.max_nesting, self.max_result_bytes, self.max_file_bytes
            ),
            reads_only=reads_only,
        )

    def open_other_database(self, url: str, *, named: str) -> Database:
        """One whose address was given elsewhere, and is read as the setting would be."""
        return Database(_unwrapped(url), lock_timeout=self.lock_timeout_seconds, named=named)

    def schedule(self, workspace: str = DEFAULT) -> Schedule:
        days = self._of_workspaces.get(workspace, self).retention_days
        return Schedule(self.sweep_seconds, None if days is None else timedelta(days=days))

    def a2a_options(self) -> Options:
        return Options(self.a2a_deduplicate, tuple(self.push_allow.lower().replace(",", " ").split()))

    def sign_on(self) -> SignOnOptions | None:
        lists = {
            name: Lists(Listed.parse(each.oidc_operators), Listed.parse(each.oidc_observers))
            for name, each in self._of_workspaces.items()
        }
        lists = {name: each for name, each in lists.items() if each != Lists()}
        secret = self.oidc_client_secret and self.oidc_client_secret.get_secret_value()
        needed = {
            "TASKWARD_OIDC_ISSUER": self.oidc_issuer,
            "TASKWARD_OIDC_CLIENT_ID": self.oidc_client_id,
            "TASKWARD_OIDC_CLIENT_SECRET": secret,
            "someone in TASKWARD_OIDC_OPERATORS or TASKWARD_OIDC_OBSERVERS": lists,
        }
        if not any(needed.values()):
            return None
        if missing := [name for name, given in needed.items() if not given]:
            raise BadSettings(
                f"Single sign-on is only partly set up. It also needs {', and '.join(missing)}."
            )
        of_default = lists.pop(DEFAULT, Lists())
        return SignOnOptions(str(self.oidc_issuer), str(self.oidc_client_id), str(secret), of_default, lists)

    def receivers(self) -> dict[str, list["Receiver"]]:
        """By workspace."""
        given = {name: each.notify for name, each in self._of_workspaces.items() if each.notify}
        if not given:
            return {}
        from taskward.notifications.receivers import open_all

        try:
            return {
                name: open_all(urls.split(typed.get_secret_value()), urls.variable_of(name))
                for name, typed in given.items()
            }
        except urls.BadUrl as error:
            raise BadSettings(str(error)) from None

    def find_admin_token(self) -> str:
        """The configured token, or else the one in the home folder, which the first start generates."""
        file = Home.locate().admin_token
        if self.admin_token is not None:
            token, source = self.admin_token.get_secret_value().strip(), "TASKWARD_ADMIN_TOKEN"
        else:
            token, source = read_line(file) or write_line(file, new_token(), replace=False), str(file)
        if len(token) < _MIN_TOKEN_LENGTH:
            raise BadSettings(
                f"{source} must hold at least {_MIN_TOKEN_LENGTH} characters. Use a longer token."
            )
        return token


def _unwrapped(value: str) -> str:
    if value.startswith(_SQLITE):
        return _SQLITE + unwrapped_path(value.removeprefix(_SQLITE))
    return unwrapped(value)


def _variables_given() -> list[str]:
    return sorted({name.upper() for name in os.environ if name.upper().startswith(_PREFIX)})


def _fault(name: str, message: str, value: object, workspace: str | None) -> str:
    variable = variables.suffixed(_PREFIX + name.upper(), workspace) if workspace else _PREFIX + name.upper()
    given = "" if name in _UNQUOTED else f" It is {value!a}."
    return f"{variable}: {message.removeprefix('Value error, ')}.{given}"
