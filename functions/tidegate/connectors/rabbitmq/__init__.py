"""RabbitMQ, self-managed or Amazon MQ."""
