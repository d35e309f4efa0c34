//! A Bluetooth controller's side of scanning: the commands that start it, and the reports it gives.
//!
//! Every scan is passive. An active one would transmit scan requests.

use std::time::Duration;

use rooivalk_contracts::Timestamp;

use super::{Broadcast, Cursor, Mac, Transport, bluetooth};

/// The bytes that link type 201 puts before each packet.
pub const DIRECTION_LEN: usize = 4;

const COMMAND: u8 = 0x01;
const EVENT: u8 = 0x04;
const COMMAND_COMPLETE: u8 = 0x0E;
const COMMAND_STATUS: u8 = 0x0F;
const LE_META: u8 = 0x3E;
const LEGACY_REPORT: u8 = 0x02;
const EXTENDED_REPORT: u8 = 0x0D;
const NO_RSSI: i8 = 127;
const ANONYMOUS: u8 = 0xFF;

/// The most data that Bluetooth lets one advert carry.
const MAX_ADVERT_LEN: usize = 1650;
/// Adverts that may be part-way through at once. A controller follows only a few.
const MAX_PARTIAL: usize = 16;
/// Fragments of one advert come within milliseconds.
const FRAGMENT_PATIENCE: Duration = Duration::from_millis(500);

/// A command to the controller. None of these makes it transmit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Command {
    /// What it does, to follow "refused to".
    pub purpose: &'static str,
    opcode: u16,
    parameters: &'static [u8],
}

const fn command(purpose: &'static str, opcode: u16, parameters: &'static [u8]) -> Command {
    Command { purpose, opcode, parameters }
}

/// Stops whatever the controller was doing.
pub const RESET: Command = command("reset", 0x0C03, &[]);
/// Asks what the controller can do. The answer goes to [`Scan::best_for`].
pub const READ_FEATURES: Command = command("list its Bluetooth LE features", 0x2003, &[]);

/// LE events, and hardware errors.
const EVENT_MASK: Command = command("report LE events", 0x0C01, &[0, 0x80, 0, 0, 0, 0, 0, 0x20]);
/// Legacy and extended advertising reports.
const LE_EVENT_MASK: Command = command("report adverts", 0x2001, &[0x02, 0x10, 0, 0, 0, 0, 0, 0]);
// The 0 before each interval and window is the scan type: passive. Where two PHYs share the radio each
// gets half of the interval, and otherwise the window fills it.
const LEGACY_PARAMETERS: Command = command("scan passively", 0x200B, &[0, 0x60, 0, 0x60, 0, 0, 0]);
const ONE_PHY_PARAMETERS: Command =
    command("scan passively", 0x2041, &[0, 0, 1, 0, 0x60, 0, 0x60, 0]);
const TWO_PHY_PARAMETERS: Command =
    command("scan at long range", 0x2041, &[0, 0, 5, 0, 0xC0, 0, 0x60, 0, 0, 0xC0, 0, 0x60, 0]);
// Duplicates are not filtered, as each advert of an aircraft has the same address.
const LEGACY_ENABLE: Command = command("start scanning", 0x200C, &[1, 0]);
const EXTENDED_ENABLE: Command = command("start scanning", 0x2042, &[1, 0, 0, 0, 0, 0]);

impl Command {
    /// The packet to write to the controller.
    pub fn packet(self) -> Vec<u8> {
        let [low, high] = self.opcode.to_le_bytes();
        [&[COMMAND, low, high, self.parameters.len() as u8], self.parameters].concat()
    }

    /// If `packet` answers this command: what it returned, or the status with which it was refused.
    pub fn answer(self, packet: &[u8]) -> Option<Result<&[u8], u8>> {
        let (opcode, status, returned) = match *packet {
            [EVENT, COMMAND_COMPLETE, _, _, low, high, status, ..] => {
                ([low, high], status, &packet[7..])
            }
            [EVENT, COMMAND_STATUS, _, status @ 1..=255, _, low, high] => {
                ([low, high], status, &[][..])
            }
            _ => return None,
        };
        (opcode == self.opcode.to_le_bytes()).then_some(if status == 0 {
            Ok(returned)
        } else {
            Err(status)
        })
    }
}

/// How much of Remote ID a controller can hear.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    /// Bluetooth 4 adverts.
    Legacy,
    /// Also Bluetooth 5 adverts at ordinary range.
    Extended,
    /// Also Bluetooth 5 adverts on the coded PHY.
    LongRange,
}

impl Scan {
    /// The most that a controller with these LE features can do.
    pub fn best_for(features: &[u8]) -> Self {
        let has = |bit: u8| features.get(1).is_some_and(|byte| byte >> (bit - 8) & 1 == 1);
        let (coded_phy, extended_advertising) = (has(11), has(12));
        match (extended_advertising, coded_phy) {
            (true, true) => Self::LongRange,
            (true, false) => Self::Extended,
            (false, _) => Self::Legacy,
        }
    }

    /// What starts this scan on a controller that has just been reset.
    pub fn commands(self) -> [Command; 4] {
        let (parameters, enable) = match self {
            Self::Legacy => (LEGACY_PARAMETERS, LEGACY_ENABLE),
            Self::Extended => (ONE_PHY_PARAMETERS, EXTENDED_ENABLE),
            Self::LongRange => (TWO_PHY_PARAMETERS, EXTENDED_ENABLE),
        };
        [EVENT_MASK, LE_EVENT_MASK, parameters, enable]
    }
}

/// Reads advertising reports. A full pack is longer than one report, so fragments are joined.
#[derive(Debug, Default)]
pub(super) struct Reports {
    partial: heapless::Vec<Partial, MAX_PARTIAL>,
}

#[derive(Debug)]
struct Partial {
    sender: Sender,
    time: Timestamp,
    data: Vec<u8>,
}

/// An address, its type, and the advertising set.
type Sender = ([u8; 6], u8, u8);

impl Reports {
    pub fn receive(
        &mut self,
        time: Timestamp,
        packet: &[u8],
        mut heard: impl FnMut(Broadcast<'_>),
    ) {
        let [EVENT, LE_META, _, subevent, count, ref reports @ ..] = *packet else { return };
        let mut reports = Cursor(reports);
        (0..count).try_for_each(|_| match subevent {
            LEGACY_REPORT => legacy(&mut reports, &mut heard),
            EXTENDED_REPORT => self.extended(time, &mut reports, &mut heard),
            _ => None,
        });
    }

    fn extended(
        &mut self,
        time: Timestamp,
        report: &mut Cursor<'_>,
        heard: impl FnMut(Broadcast<'_>),
    ) -> Option<()> {
        let (event_type, address_type, address) = (report.u16()?, report.u8()?, report.array()?);
        let [_, _, set, _tx_power, rssi, ..] = report.array::<14>()?;
        let fragment = report.counted()?;
        let (is_legacy, more_follows) = (event_type & 0x10 != 0, event_type >> 5 & 3 == 1);
        let sender = (address, address_type, set);

        let mut joined = if is_legacy { None } else { self.take_partial(sender, time, fragment) };
        if let Some(data) = &mut joined {
            data.extend_from_slice(fragment);
        }
        if more_follows {
            self.keep(Partial { sender, time, data: joined.unwrap_or_else(|| fragment.to_vec()) });
            return Some(());
        }
        let transport = if is_legacy { Transport::Bt4 } else { Transport::Bt5 };
        let mac = (address_type != ANONYMOUS).then(|| Mac::reversed(address));
        let data = joined.as_deref().unwrap_or(fragment);
        bluetooth::from_advert(transport, mac, signal(rssi), data).into_iter().for_each(heard);
        Some(())
    }

    /// What came before `fragment`. No checksum covers the joined data, so a start whose own end was
    /// lost must not be given the next advert's.
    fn take_partial(
        &mut self,
        sender: Sender,
        time: Timestamp,
        fragment: &[u8],
    ) -> Option<Vec<u8>> {
        let at = self.partial.iter().position(|partial| partial.sender == sender)?;
        let partial = self.partial.remove(at);
        (time.since(partial.time) <= FRAGMENT_PATIENCE && !bluetooth::starts_remote_id(fragment))
            .then_some(partial.data)
    }

    fn keep(&mut self, partial: Partial) {
        if self.partial.is_full() {
            self.partial.remove(0);
        }
        self.partial.extend(Some(partial).filter(|partial| partial.data.len() <= MAX_ADVERT_LEN));
    }
}

fn legacy(report: &mut Cursor<'_>, heard: impl FnMut(Broadcast<'_>)) -> Option<()> {
    let [_event_type, _address_type] = report.array()?;
    let (mac, data, rssi) = (Mac::reversed(report.array()?), report.counted()?, report.u8()?);
    bluetooth::from_advert(Transport::Bt4, Some(mac), signal(rssi), data)
        .into_iter()
        .for_each(heard);
    Some(())
}

fn signal(rssi: u8) -> Option<i8> {
    Some(rssi.cast_signed()).filter(|dbm| *dbm != NO_RSSI)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scan_is_passive_on_every_phy() {
        for (scan, scan_types) in
            [(Scan::Legacy, &[0][..]), (Scan::Extended, &[3]), (Scan::LongRange, &[3, 8])]
        {
            let parameters = scan.commands()[2].parameters;
            assert!(scan_types.iter().all(|at| parameters[*at] == 0), "{scan:?}");
            if scan != Scan::Legacy {
                assert_eq!(parameters[2].count_ones() as usize, scan_types.len());
                assert_eq!(parameters.len(), 3 + 5 * scan_types.len());
            }
        }
    }

    #[test]
    fn an_answer_counts_only_for_its_own_command() {
        assert_eq!(RESET.answer(&[4, 0x0E, 4, 1, 0x03, 0x0C, 0]), Some(Ok(&[][..])));
        assert_eq!(RESET.answer(&[4, 0x0F, 4, 1, 1, 0x03, 0x0C]), Some(Err(1)));
        assert_eq!(READ_FEATURES.answer(&[4, 0x0E, 4, 1, 0x03, 0x0C, 0]), None);
    }
}
