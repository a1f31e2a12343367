"""The outside world: files, MQTT, payload formats and Home Assistant."""
