//! A Wi-Fi interface in monitor mode. It is only read: never written to, and never reconfigured.

use std::io;
use std::os::fd::OwnedFd;

use rooivalk_contracts::text::printable;
use rooivalk_detect::remote_id::{Frame, LinkType, Receiver};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv, sockopt};

use super::{pass_on, socket};
use crate::Fault;
use crate::sensors::Feed;

const ARPHRD_IEEE80211_RADIOTAP: u16 = 803;
/// Room for any management frame. Longer ones are other people's traffic, and are not even copied.
const FRAME_LEN: usize = 4096;

/// An open interface that is up and in monitor mode.
#[derive(Debug)]
pub struct Interface {
    name: String,
    socket: OwnedFd,
}

impl Interface {
    /// Opens `name`, or says what to do about it.
    pub fn open(name: &str) -> Result<Self, Fault> {
        let shown = printable(name, 40);
        let (socket, hardware) = socket::open_packet(name).map_err(|e| fault(&shown, &e.into()))?;
        if hardware != ARPHRD_IEEE80211_RADIOTAP {
            return Err(Fault::new(
                format!("{shown} is not in monitor mode"),
                format!(
                    "take it away from NetworkManager and wpa_supplicant, then run `ip link set {shown} down; \
                     iw dev {shown} set type monitor; ip link set {shown} up; iw dev {shown} set channel 6`"
                ),
            ));
        }
        // Binding to an interface that is down succeeds, and leaves the error on the socket.
        sockopt::socket_error(&socket).flatten().map_err(|error| fault(&shown, &error.into()))?;
        // Rides out a busy channel while the pipeline waits for the disk. The kernel may grant less.
        let _ = sockopt::set_socket_recv_buffer_size(&socket, 1 << 20);
        Ok(Self { name: shown, socket })
    }

    pub(super) fn listen(&self, feed: &mut Feed<'_>) -> Result<(), Fault> {
        let (mut receiver, mut buffer) = (Receiver::default(), [0; FRAME_LEN]);
        while !feed.is_stopping() {
            match recv(&self.socket, &mut buffer, RecvFlags::DONTWAIT | RecvFlags::TRUNC) {
                Ok((kept, len)) => {
                    let (bytes, snapped) = (&buffer[..kept], kept < len);
                    let frame =
                        Frame { time: feed.now(), link: LinkType::Radiotap, bytes, snapped };
                    feed.heard(1);
                    pass_on(&frame, &mut receiver, feed);
                }
                Err(Errno::AGAIN | Errno::INTR) => {
                    feed.wait_readable(&self.socket).map_err(|error| fault(&self.name, &error))?;
                }
                Err(error) => return Err(fault(&self.name, &error.into())),
            }
        }
        Ok(())
    }
}

fn fault(name: &str, error: &io::Error) -> Fault {
    let usual = Fault::io(format_args!("listen on {name}"), error);
    let fix = match Errno::from_io_error(error) {
        // The service hides the whole address family until radio.conf allows it.
        Some(Errno::PERM | Errno::ACCESS | Errno::AFNOSUPPORT) => {
            "give the agent CAP_NET_RAW: install radio.conf as docs/install.md shows".into()
        }
        Some(Errno::NODEV | Errno::NXIO) => {
            "plug the adapter in, and check its name with `iw dev`".into()
        }
        Some(Errno::NETDOWN) => format!("run `ip link set {name} up`, and check `rfkill list`"),
        None if error.kind() == io::ErrorKind::TimedOut => format!(
            "check the antenna and `iw dev {name} info`; where no Wi-Fi is in range, raise `deaf_after`"
        ),
        _ => return usual,
    };
    Fault { fix, ..usual }
}
