//! A Bluetooth controller, scanning passively. BlueZ is left out, as its discovery transmits.

use std::fmt;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rooivalk_detect::remote_id::hci::{self, Command, Scan};
use rooivalk_detect::remote_id::{Frame, LinkType, Receiver};
use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{pass_on, socket};
use crate::Fault;
use crate::sensors::Feed;

/// The packet type, the event code, the length, and at most 255 bytes.
const MAX_EVENT_LEN: usize = 258;
const HARDWARE_ERROR: [u8; 2] = [0x04, 0x10];
/// How long Linux itself waits for a controller's answer.
const PATIENCE: Duration = Duration::from_secs(2);

/// A Bluetooth controller: "hci0", or just its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "Typed")]
pub struct Controller(u16);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a controller's name such as \"hci0\"")]
enum Typed {
    Number(u16),
    Name(String),
}

impl TryFrom<Typed> for Controller {
    type Error = &'static str;

    fn try_from(typed: Typed) -> Result<Self, Self::Error> {
        match typed {
            Typed::Number(index) => Ok(index),
            Typed::Name(name) => name.to_lowercase().trim_start_matches("hci").parse(),
        }
        .map(Self)
        .map_err(|_| "a controller's name such as \"hci0\"")
    }
}

impl fmt::Display for Controller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hci{}", self.0)
    }
}

impl Controller {
    /// Closing the socket powers the controller off, which ends the scan.
    pub(super) fn listen(self, feed: &mut Feed<'_>) -> Result<(), Fault> {
        let socket = socket::open_hci(self.0).map_err(|error| self.fault(&error.into()))?;
        self.scan(socket.as_fd(), feed)
    }

    fn scan(self, socket: BorrowedFd<'_>, feed: &mut Feed<'_>) -> Result<(), Fault> {
        self.ask(socket, hci::RESET)?;
        let mut scan = Scan::best_for(&self.ask(socket, hci::READ_FEATURES)?);
        while let Err(fault) = self.start(socket, scan) {
            // Some controllers claim an extended scan and then refuse it.
            if std::mem::replace(&mut scan, Scan::Legacy) == Scan::Legacy {
                return Err(fault);
            }
            self.ask(socket, hci::RESET)?;
        }
        if scan != Scan::LongRange {
            feed.warn(Fault::new(
                format!("{self} cannot hear Bluetooth 5 long range, which many add-on modules use"),
                "for those, use an adapter that supports the LE Coded PHY",
            ));
        }
        let (mut receiver, mut buffer) =
            (Receiver::default(), [0; hci::DIRECTION_LEN + MAX_EVENT_LEN]);
        while feed.wait_readable(socket).map_err(|error| self.fault(&error))? {
            let len = self.read(socket, &mut buffer[hci::DIRECTION_LEN..])?;
            let bytes = &buffer[..hci::DIRECTION_LEN + len];
            let frame = Frame { time: feed.now(), link: LinkType::Hci, bytes, snapped: false };
            feed.heard(1);
            pass_on(&frame, &mut receiver, feed);
        }
        Ok(())
    }

    fn start(self, socket: BorrowedFd<'_>, scan: Scan) -> Result<(), Fault> {
        scan.commands().into_iter().try_for_each(|command| self.ask(socket, command).map(drop))
    }

    /// Sends `command`, and returns what the controller answers.
    fn ask(self, socket: BorrowedFd<'_>, command: Command) -> Result<Vec<u8>, Fault> {
        sockopt::set_socket_timeout(socket, Timeout::Recv, Some(PATIENCE))
            .and_then(|()| rustix::io::write(socket, &command.packet()))
            .map_err(|error| self.fault(&error.into()))?;
        let (asked, mut event) = (Instant::now(), [0; MAX_EVENT_LEN]);
        while asked.elapsed() < PATIENCE {
            let len = self.read(socket, &mut event)?;
            if let Some(answer) = command.answer(&event[..len]) {
                return answer.map(<[u8]>::to_vec).map_err(|status| {
                    Fault::new(
                        format!("{self} refused to {} (HCI status {status:#04x})", command.purpose),
                        "use an adapter for Bluetooth 4.0 or later, and check its firmware in `dmesg`",
                    )
                });
            }
        }
        Err(self.fault(&Errno::AGAIN.into()))
    }

    fn read(self, socket: BorrowedFd<'_>, event: &mut [u8]) -> Result<usize, Fault> {
        match rustix::io::retry_on_intr(|| rustix::io::read(socket, &mut *event)) {
            Ok(0) => Err(Errno::PIPE),
            Ok(_) if event.starts_with(&HARDWARE_ERROR) => Err(Errno::IO),
            other => other,
        }
        .map_err(|error| self.fault(&error.into()))
    }

    fn fault(self, error: &io::Error) -> Fault {
        let usual = Fault::io(format_args!("scan with {self}"), error);
        let fix = match Errno::from_io_error(error) {
            Some(Errno::AGAIN) => {
                return Fault::new(
                    format!("{self} does not answer"),
                    "unplug it and plug it in again",
                );
            }
            Some(Errno::BUSY | Errno::USERS) => &format!(
                "the agent needs it to itself: run `systemctl disable --now bluetooth; hciconfig {self} down`"
            ),
            Some(Errno::PERM | Errno::ACCESS) => {
                "give the agent CAP_NET_ADMIN: install radio.conf as docs/install.md shows"
            }
            Some(Errno::NODEV | Errno::PIPE) => {
                "plug the adapter in, and check its name with `hciconfig`"
            }
            Some(Errno::RFKILL) => "run `rfkill unblock bluetooth`",
            // Either the service or the kernel is without the address family.
            Some(Errno::AFNOSUPPORT) => {
                "install radio.conf as docs/install.md shows; if it is there, run `modprobe bluetooth`"
            }
            _ => return usual,
        };
        Fault { fix: fix.into(), ..usual }
    }
}

#[cfg(test)]
mod tests {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

    use super::*;
    use crate::sensors::{Monitor, Report};

    /// Scans with a controller that has these LE features, refuses one opcode, hears one advert once it
    /// scans, and is then unplugged. Gives the commands sent, the IDs heard, and how the scan ended.
    fn scan_with(features: u8, refused: u16) -> (Vec<Vec<u8>>, Vec<String>, Fault) {
        let (host, controller) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
                .unwrap();
        let mock = std::thread::spawn(move || {
            let (mut commands, mut buffer) = (Vec::new(), [0; 64]);
            while let Ok(len @ 4..) = rustix::io::read(&controller, &mut buffer) {
                commands.push(buffer[..len].to_vec());
                let opcode = u16::from_le_bytes([buffer[1], buffer[2]]);
                let status = if opcode == refused { 0x12 } else { 0 };
                let answer = [4, 0x0E, 6, 1, buffer[1], buffer[2], status, 0, features];
                rustix::io::write(&controller, &answer).unwrap();
                if matches!(opcode, 0x200C | 0x2042) {
                    let report = [
                        4, 0x3E, 43, 2, 1, 3, 1, 1, 2, 3, 4, 5, 6, 31, 30, 0x16, 0xFA, 0xFF, 0x0D,
                        0,
                    ];
                    let packet = [&report[..], b"\x02\x12SERIAL1", &[0; 16], &[0xBA]].concat();
                    rustix::io::write(&controller, &packet).unwrap();
                    break;
                }
            }
            commands
        });
        let mut ids = Vec::new();
        let mut sink = |report| {
            if let Report::Observation(seen) = report {
                ids.extend(seen.aircraft.unwrap().id);
            }
        };
        let mut feed = Feed::new(Monitor::new("bt".into(), None, None).unwrap(), &mut sink);
        let ending = Controller(0).scan(host.as_fd(), &mut feed).unwrap_err();
        drop(host);
        (mock.join().unwrap(), ids, ending)
    }

    #[test]
    fn a_controller_is_told_only_to_scan_passively_as_well_as_it_can() {
        for (features, parameters, enable) in [
            (0x00, "010b200700600060000000", "010c20020100"),
            (0x10, "014120080000010060006000", "01422006010000000000"),
            (0x18, "0141200d00000500c000600000c0006000", "01422006010000000000"),
        ] {
            let (commands, ids, ending) = scan_with(features, 0);
            let masks = ["01010c080080000000000020", "010120080210000000000000"];
            let expected = ["01030c00", "01032000", masks[0], masks[1], parameters, enable];
            assert_eq!(commands.iter().map(hex::encode).collect::<Vec<_>>(), expected);
            assert_eq!(ids, ["SERIAL1"]);
            assert!(ending.fix.contains("plug the adapter in"), "{ending}");
        }
    }

    #[test]
    fn a_controller_that_refuses_the_extended_scan_that_it_claims_gets_the_legacy_one() {
        let (commands, ids, _) = scan_with(0x18, 0x2041);
        assert_eq!(
            (&commands[5][..], &commands[6..]),
            (&[1, 3, 12, 0][..], &scan_with(0, 0).0[2..])
        );
        assert_eq!(ids, ["SERIAL1"]);
    }

    #[test]
    fn a_controller_that_refuses_to_be_passive_is_never_started() {
        let (commands, _, ending) = scan_with(0, 0x200B);
        assert_eq!(commands.last().unwrap()[1..3], [0x0B, 0x20]);
        assert_eq!(ending.what, "hci0 refused to scan passively (HCI status 0x12)");
    }
}
