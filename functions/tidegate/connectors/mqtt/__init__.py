"""MQTT brokers and AWS IoT."""
