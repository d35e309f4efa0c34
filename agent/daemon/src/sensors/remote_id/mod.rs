//! Remote ID from a capture file, a Wi-Fi interface in monitor mode, or a Bluetooth controller.
