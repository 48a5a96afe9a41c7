"""Installs and runs throw-away database servers and Kafka brokers on loopback."""
