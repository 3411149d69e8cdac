"""RocketMQ 5."""
