"""The `lambda` node."""

import base64
import math

from tidegate.events import exact_json
from tidegate.times import iso
from tidegate.workflows.nodes.aws_calls import ServiceError, calling
from tidegate.workflows.nodes.contract import NodeError, Outcome, Succeeded
from tidegate.workflows.nodes.supervision import Supervisor

_PAYLOAD_MAX_BYTES = 6 * 1024 * 1024


def start(supervisor: Supervisor) -> Outcome:
    arn = supervisor.attempt.node.lambda_arn
    payload = _payload(supervisor)
    supervisor.check()
    try:
        with calling("Lambda"):
            # With retries, botocore would invoke again after a read timeout.
            client = supervisor.rt.services.client(
                "lambda", read_timeout_s=math.ceil(supervisor.remaining_s()) or 1, retry=False
            )
            response = client.invoke(FunctionName=arn, Payload=payload, LogType="Tail")
            body = response["Payload"].read()
    except ServiceError as error:
        if error.code == "ReadTimeoutError":
            raise NodeError(
                f"timed out waiting for {arn}, which may still be running; raise `timeout`"
            ) from error
        raise
    supervisor.log.write(base64.b64decode(response.get("LogResult", "")))
    try:
        output = exact_json.loads_payload(body or b"null")
    except ValueError:
        output = body.decode(errors="replace")
    # Lambda answers 200 for a function that raised.
    if response.get("FunctionError"):
        if isinstance(output, dict) and "errorMessage" in output:
            output = f"{output.get('errorType', 'Error')}: {output['errorMessage']}"
        raise NodeError(f"{arn} failed: {output}")
    return Succeeded(output)


def _payload(supervisor: Supervisor) -> bytes:
    attempt = supervisor.attempt
    scope = attempt.scope
    parents = [name for name in attempt.node.after if isinstance(name, str)]
    payload = exact_json.dumps(
        {
            "params": scope.params,
            "input": scope.read_input(),
            "nodes": {name: scope.nodes.get(name) for name in parents},
            "scheduled_time": iso(attempt.scheduled_ms),
            "run_id": attempt.run_id,
            "attempt": attempt.number,
        }
    )
    if len(payload) > _PAYLOAD_MAX_BYTES:
        raise NodeError(
            "the run's input and the parents' outputs are over Lambda's 6MB; "
            "store the data, and pass its path"
        )
    return payload
