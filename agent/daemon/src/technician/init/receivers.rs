//! Finds attached receivers by what the kernel lists. It opens and changes none of them.

use std::fs;
use std::path::{Path, PathBuf};

/// The hardware type of a Wi-Fi interface in monitor mode.
const RADIOTAP: &str = "803";

/// A receiver, and the `[[sensor]]` that would use it.
#[derive(Debug, PartialEq)]
pub(in crate::technician) struct Receiver {
    pub(in crate::technician) description: String,
    pub(super) name: String,
    /// Its keys after `name`.
    pub(super) keys: Vec<(&'static str, String)>,
    /// What stands in the way of using it now. It is then written commented out.
    pub(super) obstacle: Option<String>,
    /// Whether to use it without being told to: it is good for nothing else, and records no one.
    pub(super) is_default: bool,
    /// Whether the service needs raw sockets for it.
    pub(super) is_raw: bool,
}

impl Receiver {
    fn new(description: String, name: &str, keys: &[(&'static str, &str)]) -> Self {
        let keys = keys.iter().map(|(key, value)| (*key, (*value).to_owned())).collect();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Self { description, name, keys, obstacle: None, is_default: false, is_raw: false }
    }
}

/// The receivers of the system whose `/sys`, `/proc` and `/dev` are under `root`.
pub(in crate::technician) fn find(
    root: &Path,
    is_installed: impl Fn(&str) -> bool,
) -> Vec<Receiver> {
    let mut found: Vec<_> = wifi(root).chain(bluetooth(root)).collect();
    found.extend(radios(root, &is_installed));
    found.extend(microphones(root, &is_installed));
    found.extend(serial_ports(root));
    found
}

/// Whether `program` is on the path.
pub(in crate::technician) fn is_on_path(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

fn entries(folder: PathBuf) -> impl Iterator<Item = (String, PathBuf)> {
    let listed = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, entry.path()));
    listed.filter_map(named).collect::<std::collections::BTreeMap<_, _>>().into_iter()
}

fn read(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

fn wifi(root: &Path) -> impl Iterator<Item = Receiver> {
    let interfaces = entries(root.join("sys/class/net"));
    interfaces.filter(|(_, folder)| folder.join("phy80211").exists()).map(|(name, folder)| {
        let is_monitor = read(folder.join("type")) == RADIOTAP;
        let keys = [("kind", "remote-id"), ("interface", name.as_str())];
        let obstacle = (!is_monitor).then(|| "it is not in monitor mode (docs/sensors.md)".into());
        let receiver = Receiver::new(format!("Wi-Fi adapter {name}, for Remote ID"), &name, &keys);
        Receiver { obstacle, is_default: true, is_raw: true, ..receiver }
    })
}

fn bluetooth(root: &Path) -> impl Iterator<Item = Receiver> {
    let controllers = entries(root.join("sys/class/bluetooth"));
    controllers.filter(|(name, _)| !name.contains(':')).map(|(name, _)| {
        let description = format!("Bluetooth controller {name}, for Remote ID and nothing else");
        let keys = [("kind", "remote-id"), ("hci", name.as_str())];
        Receiver { is_raw: true, ..Receiver::new(description, &name, &keys) }
    })
}

/// A model of USB radio, and the program through which the agent tunes it.
struct Radio {
    ids: &'static [&'static str],
    model: &'static str,
    program: &'static str,
    package: &'static str,
}

const RADIOS: &[Radio] = &[
    Radio {
        ids: &["1d50:6089", "1d50:604b", "1d50:cc15"],
        model: "HackRF",
        program: "hackrf_transfer",
        package: "hackrf",
    },
    Radio {
        ids: &["0bda:2832", "0bda:2838"],
        model: "RTL-SDR",
        program: "rtl_sdr",
        package: "rtl-sdr",
    },
];

fn radios(root: &Path, is_installed: impl Fn(&str) -> bool) -> Vec<Receiver> {
    let ids = |folder: PathBuf| {
        format!("{}:{}", read(folder.join("idVendor")), read(folder.join("idProduct")))
    };
    let attached: Vec<_> =
        entries(root.join("sys/bus/usb/devices")).map(|(_, folder)| ids(folder)).collect();
    let is_attached = |radio: &&Radio| attached.iter().any(|id| radio.ids.contains(&id.as_str()));
    let receiver = |radio: &Radio| {
        let name = radio.model.to_lowercase();
        let keys = [("kind", "iq"), ("command", radio.program)];
        let receiver = Receiver::new(format!("{}, for radio links", radio.model), &name, &keys);
        let obstacle = missing(radio.program, radio.package, &is_installed);
        Receiver { obstacle, is_default: true, ..receiver }
    };
    RADIOS.iter().filter(is_attached).map(receiver).collect()
}

fn missing(program: &str, package: &str, is_installed: impl Fn(&str) -> bool) -> Option<String> {
    (!is_installed(program)).then(|| format!("{program} is missing: run `apt install {package}`"))
}

/// Cards go by name, since their numbers change from boot to boot.
fn microphones(root: &Path, is_installed: impl Fn(&str) -> bool) -> Vec<Receiver> {
    let cards = entries(root.join("proc/asound"));
    let cards =
        cards.filter(|(name, card)| name.starts_with("card") && card.join("pcm0c").exists());
    let receiver = |(_, card): (String, PathBuf)| {
        let id = read(card.join("id"));
        let command = format!("arecord -q -D plughw:CARD={id} -f S16_LE -r 16000 -c 1 -t wav");
        let keys = [("kind", "audio"), ("command", command.as_str())];
        let name = format!("mic-{}", id.to_lowercase());
        let receiver =
            Receiver::new(format!("microphone {id}, for the sound of rotors"), &name, &keys);
        Receiver { obstacle: missing("arecord", "alsa-utils", &is_installed), ..receiver }
    };
    cards.map(receiver).collect()
}

/// A serial port may as well be the modem, so none is used unasked.
fn serial_ports(root: &Path) -> impl Iterator<Item = Receiver> {
    entries(root.join("dev/serial/by-id")).zip(1..).map(|((id, _), number)| {
        let path = format!("/dev/serial/by-id/{id}");
        let description = format!("serial port {id}, if it is a Remote ID receiver");
        let keys = [("kind", "lines"), ("serial", path.as_str())];
        Receiver::new(description, &format!("serial-{number}"), &keys)
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A box with one of everything.
    pub(in super::super) fn crowded_box() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("sys/class/net/eth0/type", "1"),
            ("sys/class/net/wlan0/type", "1"),
            ("sys/class/net/wlan0/phy80211/name", "phy0"),
            ("sys/class/net/wlan1/type", "803"),
            ("sys/class/net/wlan1/phy80211/name", "phy1"),
            ("sys/class/bluetooth/hci0/uevent", ""),
            ("sys/class/bluetooth/hci0:64/uevent", ""),
            ("sys/bus/usb/devices/1-1/idVendor", "1d50"),
            ("sys/bus/usb/devices/1-1/idProduct", "6089"),
            ("sys/bus/usb/devices/1-2/idVendor", "0bda"),
            ("sys/bus/usb/devices/1-2/idProduct", "2838"),
            ("sys/bus/usb/devices/1-3/idVendor", "0bda"),
            ("sys/bus/usb/devices/1-3/idProduct", "8153"),
            ("proc/asound/card0/pcm0p/info", ""),
            ("proc/asound/card1/pcm0c/info", ""),
            ("proc/asound/card1/id", "Device"),
            ("dev/serial/by-id/usb-\"odd\"\n[api]-if00", ""),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        root
    }

    #[test]
    fn only_receivers_that_are_ready_and_good_for_nothing_else_are_used_unasked() {
        let found = find(crowded_box().path(), |program| program != "rtl_sdr");
        let names = |wanted: fn(&Receiver) -> bool| {
            found.iter().filter(|r| wanted(r)).map(|r| r.name.as_str()).collect::<Vec<_>>()
        };
        assert_eq!(names(|r| r.obstacle.is_none() && r.is_default), ["wlan1", "hackrf"]);
        assert_eq!(names(|r| r.obstacle.is_some()), ["wlan0", "rtl-sdr"]);
        assert_eq!(names(|r| !r.is_default), ["hci0", "mic-device", "serial-1"]);
    }
}
