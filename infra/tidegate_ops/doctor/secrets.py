"""Whether each secret exists, and has the form that its reader needs. No value is ever shown."""

import msgspec

from tidegate.backends.aws.services import secret_id
from tidegate.connectors.access import Authority, Login
from tidegate.connectors.connector import is_mapped
from tidegate.project.deployment import parse_webhook
from tidegate.project.model import Project
from tidegate.project.source_types.logins import Auth
from tidegate.project.values import Model, Secret, within
from tidegate_ops.deploy.connectors import deployment_of
from tidegate_ops.deploy.usage import secret_names
from tidegate_ops.doctor.findings import Finding, Results, attempt
from tidegate_ops.doctor.target import Target

_LOGIN = '{"username": "...", "password": "..."}'
_AUTHORITY = '{"certificate": "-----BEGIN CERTIFICATE-----..."}'
_URL = "https://HOST/PATH"


def check_secrets(target: Target) -> Results:
    for name in secret_names(target.project):
        yield from attempt(_check_secret(target, name), f"secret {name}")


def read_secret(target: Target, name: str) -> str:
    """Empty for a binary one, which no function can use."""
    path = secret_id(target.project.name, target.stack, name)
    reply = target.client("secretsmanager").get_secret_value(SecretId=path)
    return str(reply.get("SecretString", ""))


def _check_secret(target: Target, name: str) -> Results:
    client = target.client("secretsmanager")
    path = secret_id(target.project.name, target.stack, name)
    form = _form_of(target, name)
    value = ("--secret-string", "file://secret.txt")
    in_file = f"put {form or 'its value'} in secret.txt, and run"
    try:
        described = client.describe_secret(SecretId=path)
    except client.exceptions.ResourceNotFoundException:
        yield Finding(
            f"there is no secret {path} in Secrets Manager",
            f"{in_file} {target.aws('secretsmanager', 'create-secret', '--name', path, *value)}",
            stops_deploy=_is_for_new_mapping(target, name),
            missing_secret=path,
        )
        return
    if described.get("DeletedDate"):
        yield Finding(
            f"the secret {path} is scheduled for deletion, so it cannot be read",
            f"run {target.aws('secretsmanager', 'restore-secret', '--secret-id', path)}",
            stops_deploy=_is_for_new_mapping(target, name),
        )
    elif form and not _has_form(target, name, form):
        command = target.aws("secretsmanager", "put-secret-value", "--secret-id", path, *value)
        kind = "a URL" if form == _URL else "JSON"
        yield Finding(f"the secret {path} is not {kind} of the form {form}", f"{in_file} {command}")


def _is_for_new_mapping(target: Target, name: str) -> bool:
    """Lambda reads a mapping's secrets as it creates it. Any other reader waits for its secret."""
    return any(
        is_mapped(pipe.source) and name in secret_names(pipe.source.without_registry())
        for pipe_name, pipe in target.project.pipes.items()
        if target.is_new_source(pipe_name)
    )


def _form_of(target: Target, name: str) -> str | None:
    if target.project.webhook == Secret(secret=name):
        return _URL
    sources = (pipe.source for pipe in target.project.pipes.values())
    if any(deployment_of(each).mapping_ca == Secret(secret=name) for each in sources):
        return _AUTHORITY
    return _LOGIN if name in _logins(target.project) else None


def _logins(project: Project) -> set[str]:
    """With a username beside it, or perhaps in its URL, a secret may be the password alone."""
    found = set()
    for settings in within(project.pipes, Model):
        auth, url = getattr(settings, "auth", None), getattr(settings, "url", None) or ""
        if isinstance(auth, Auth) and not (auth.username or isinstance(url, Secret) or "@" in url):
            found.add(auth.secret)
    return found


def _has_form(target: Target, name: str, form: str) -> bool:
    missing = target.client("secretsmanager").exceptions.ResourceNotFoundException
    try:
        text = read_secret(target, name)
        if form == _URL:
            return bool(parse_webhook(text))
        if form == _LOGIN:
            return bool(msgspec.json.decode(text, type=Login).username)
        return "BEGIN CERTIFICATE" in msgspec.json.decode(text, type=Authority).certificate
    except (ValueError, missing):
        return False
