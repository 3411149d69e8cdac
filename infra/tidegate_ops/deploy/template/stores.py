"""What outlives a deployment: the table, the two buckets, the logs, and queues."""

from typing import Any

from tidegate.backends.aws.table import DEFINITION, EXPIRY_ATTRIBUTE
from tidegate.times import DAY_MS
from tidegate_ops.deploy.template.document import Row, Text
from tidegate_ops.deploy.template.stack import Stack

# A first deployment that fails leaves nothing behind. No record is taken in before it succeeds.
RETAINED: dict[str, Any] = {
    "DeletionPolicy": "RetainExceptOnCreate",
    "UpdateReplacePolicy": "Retain",
}
QUEUE_RETENTION_MAX_S = 14 * 86_400

# The only periods that CloudWatch Logs offers.
_LOG_DAYS = (1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 3653)

_ABORT_UPLOADS = {
    "Id": "AbortUnfinishedUploads",
    "Status": "Enabled",
    "AbortIncompleteMultipartUpload": Row(DaysAfterInitiation=1),
}


def add_stores(stack: Stack) -> None:
    retention = stack.project.retention
    table = DEFINITION | {
        "AttributeDefinitions": [Row(each) for each in DEFINITION["AttributeDefinitions"]],
        "KeySchema": [Row(each) for each in DEFINITION["KeySchema"]],
        "TimeToLiveSpecification": Row(AttributeName=EXPIRY_ATTRIBUTE, Enabled=True),
        "PointInTimeRecoverySpecification": Row(PointInTimeRecoveryEnabled=True),
        "SSESpecification": Row(SSEEnabled=True),
    }
    why = "The truth: journals, cursors, runs, and an index of what is due."
    stack.template.add("StateTable", "AWS::DynamoDB::Table", table, why, **RETAINED)

    _add_bucket(stack, "LakeBucket", [], "The sinks' objects, and work files under .tmp/.")
    expire_failed = {
        "Id": "ExpireFailedRecords",
        "Status": "Enabled",
        "Prefix": "failed/",
        # A day late, so that Tidegate's own clean-up comes first and keeps its lists true.
        "ExpirationInDays": _whole_days(retention.failed_ms) + 1,
    }
    why = "Failed records and run outputs. They may be unmasked, so they avoid the lake."
    _add_bucket(stack, "StateBucket", [expire_failed], why)

    wanted_days = _whole_days(retention.logs_ms)
    log_days = next((days for days in _LOG_DAYS if days >= wanted_days), _LOG_DAYS[-1])
    logs = {"RetentionInDays": log_days}
    stack.template.add("LogGroup", "AWS::Logs::LogGroup", logs, "Every function logs here.")


def add_queue(stack: Stack, name: str, settings: dict[str, Any], why: str, **more: Any) -> None:
    properties = {"SqsManagedSseEnabled": True, **settings}
    stack.template.add(name, "AWS::SQS::Queue", properties, why, **more)


def queue_event(queue: Text, batch: int, window_s: int = 0) -> dict[str, Any]:
    window = {"MaximumBatchingWindowInSeconds": window_s} if window_s else {}
    partial = {"FunctionResponseTypes": ["ReportBatchItemFailures"]}
    return {"Type": "SQS", "Properties": {"Queue": queue, "BatchSize": batch, **window, **partial}}


def visibility_s(timeout_s: int, window_s: int = 0) -> int:
    """What AWS advises for a queue that Lambda reads, to leave room for throttled retries."""
    return 6 * timeout_s + window_s


def _add_bucket(stack: Stack, name: str, rules: list[dict[str, Any]], why: str) -> None:
    encryption = {"ServerSideEncryptionByDefault": Row(SSEAlgorithm="AES256")}
    blocks = ("BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets")
    properties = {
        "BucketEncryption": {"ServerSideEncryptionConfiguration": [encryption]},
        "PublicAccessBlockConfiguration": dict.fromkeys(blocks, True),
        "LifecycleConfiguration": {"Rules": [_ABORT_UPLOADS, *rules]},
    }
    stack.template.add(name, "AWS::S3::Bucket", properties, why, **RETAINED)


def _whole_days(duration_ms: int) -> int:
    return -(-duration_ms // DAY_MS)
