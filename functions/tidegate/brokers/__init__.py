"""How brokers are reached: what readers, probes and forwarders share."""
