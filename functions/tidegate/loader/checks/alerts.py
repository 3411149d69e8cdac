"""A webhook's URL is a credential."""

from tidegate.loader.checks.findings import Finding, Findings
from tidegate.project.deployment import parse_webhook
from tidegate.project.model import Project


def check_alerts(project: Project) -> Findings:
    if not isinstance(project.webhook, str):
        return
    address, key_path = parse_webhook(project.webhook), ("alerts", "webhook")
    if address.is_loopback:
        return
    problem = "whoever can read this file or the stack's code can post to the webhook"
    yield Finding(key_path, problem, "keep its URL in a secret, as {secret: NAME}", warning=True)
    if not address.has_tls:
        yield Finding(key_path, "the webhook's URL is sent unencrypted", "use https", warning=True)
