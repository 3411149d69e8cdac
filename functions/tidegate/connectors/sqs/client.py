"""Finds an SQS queue, however the project file names it."""

from typing import Any

from tidegate.project.addresses import queue_name


def queue_url(sqs: Any, queue: str) -> str:
    if "://" in queue:
        return queue
    owner = {"QueueOwnerAWSAccountId": queue.split(":")[4]} if queue.startswith("arn:") else {}
    return str(sqs.get_queue_url(QueueName=queue_name(queue), **owner)["QueueUrl"])
