//! Remote ID in Bluetooth LE adverts, as a link-layer sniffer records them.

use super::{Broadcast, Checksum, Cursor, Mac, Transport};

const ADVERTISING_ACCESS_ADDRESS: [u8; 4] = [0xD6, 0xBE, 0x89, 0x8E];
const CODED_PHY: u8 = 2;
const EXTENDED_PDU: u8 = 7;
/// Service data, ASTM's 16-bit UUID, and the application code of Remote ID.
const REMOTE_ID_SERVICE_DATA: &[u8] = &[0x16, 0xFA, 0xFF, 0x0D];

/// What a sniffer's header says of a packet.
struct Sniffed {
    rssi_dbm: Option<i8>,
    /// `None` when the sniffer did not check.
    crc_good: Option<bool>,
    coded: bool,
}

/// Link type 256.
pub(super) fn from_le_header(bytes: &[u8]) -> Option<Broadcast<'_>> {
    let (&[_channel, signal, .., low, high], packet) = bytes.split_first_chunk::<10>()?;
    let sniffed = Sniffed {
        rssi_dbm: (low & 0x02 != 0).then_some(signal.cast_signed()),
        crc_good: (high & 0x04 != 0).then_some(high & 0x08 != 0),
        coded: high >> 6 == CODED_PHY,
    };
    from_packet(&sniffed, packet)
}

/// Link type 272.
pub(super) fn from_nordic(bytes: &[u8]) -> Option<Broadcast<'_>> {
    let (header, packet) = bytes.split_first_chunk::<17>()?;
    let (flags, weakness) = (header[8], header[10]);
    let sniffed = Sniffed {
        rssi_dbm: 0_i8.checked_sub_unsigned(weakness),
        crc_good: Some(flags & 1 != 0),
        coded: flags >> 4 & 7 == CODED_PHY,
    };
    from_packet(&sniffed, packet)
}

fn from_packet<'a>(sniffed: &Sniffed, packet: &'a [u8]) -> Option<Broadcast<'a>> {
    let after_address = packet.strip_prefix(&ADVERTISING_ACCESS_ADDRESS)?;
    let pdu_and_crc = after_address.get(usize::from(sniffed.coded)..)?;
    let mut rest = Cursor(pdu_and_crc);
    let (pdu_type, mut body) = (rest.u8()? & 15, Cursor(rest.counted()?));
    let (transport, mac) = match pdu_type {
        0 | 2 | 4 | 6 => (Transport::Bt4, Some(body.array()?)),
        EXTENDED_PDU => {
            let header_len = body.u8()? & 0x3F;
            let mut header = Cursor(body.take(header_len.into())?);
            let has_address = header.u8().is_some_and(|flags| flags & 1 != 0);
            (Transport::Bt5, header.array().filter(|_| has_address))
        }
        _ => return None,
    };
    let mut broadcast = from_advert(transport, mac.map(Mac::reversed), sniffed.rssi_dbm, body.0)?;
    let pdu = &pdu_and_crc[..pdu_and_crc.len() - rest.0.len()];
    broadcast.checksum = match (sniffed.crc_good, rest.array()) {
        (Some(good), _) => Checksum::good_if(good),
        // A sniffer that is not given the CRC writes zeros in its place.
        (None, None | Some([0, 0, 0])) => Checksum::Absent,
        (None, Some(stored)) => Checksum::good_if(advertising_crc(pdu) == stored),
    };
    Some(broadcast)
}

/// Finds Remote ID among an advert's data structures.
pub(super) fn from_advert(
    transport: Transport,
    mac: Option<Mac>,
    rssi_dbm: Option<i8>,
    data: &[u8],
) -> Option<Broadcast<'_>> {
    let mut rest = Cursor(data);
    // A structure of length 0 ends the data.
    let mut structures = std::iter::from_fn(|| rest.counted().filter(|found| !found.is_empty()));
    let service_data = structures.find_map(|found| found.strip_prefix(REMOTE_ID_SERVICE_DATA))?;
    let (&counter, payload) = service_data.split_first()?;
    Some(Broadcast { transport, mac, rssi_dbm, checksum: Checksum::Absent, counter, payload })
}

/// Whether `data` opens a Remote ID structure, and so is not the rest of an earlier one.
pub(super) fn starts_remote_id(data: &[u8]) -> bool {
    data.get(1..).is_some_and(|structure| structure.starts_with(REMOTE_ID_SERVICE_DATA))
}

/// The CRC-24 that follows an advertising PDU, in the order sent.
pub fn advertising_crc(pdu: &[u8]) -> [u8; 3] {
    // Bits go out lowest first, so the polynomial 0x00065B and the preset 0x555555 are mirrored.
    let shift = |crc: u32, _| if crc & 1 == 0 { crc >> 1 } else { crc >> 1 ^ 0xDA_6000 };
    let crc = pdu.iter().fold(0xAA_AAAA, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift));
    let [low, middle, high, _] = crc.to_le_bytes();
    [low, middle, high]
}
