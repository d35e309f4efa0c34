//! Drains the store to the broker over MQTT 5.
