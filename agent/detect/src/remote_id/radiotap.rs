//! The header that Linux puts before a Wi-Fi frame in monitor mode (radiotap.org).

use super::Cursor;

/// By presence bit, a field's alignment and size.
#[rustfmt::skip]
const FIELDS: [(usize, usize); 28] = [
    (8, 8), (1, 1), (1, 1), (2, 4), (2, 2), (1, 1), (1, 1), (2, 2), (2, 2), (2, 2),
    (1, 1), (1, 1), (1, 1), (1, 1), (2, 2), (2, 2), (1, 1), (1, 1), (4, 8), (1, 3),
    (4, 8), (2, 12), (8, 12), (2, 12), (2, 12), (2, 6), (1, 1), (2, 4),
];
const FLAGS: usize = 1;
const SIGNAL: usize = 5;
const HAS_TLVS: u32 = 1 << 28;
const RADIOTAP_NEXT: u32 = 1 << 29;
const VENDOR_NEXT: u32 = 1 << 30;
const MORE_WORDS: u32 = 1 << 31;

/// What the header says of the reception.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Reception {
    flags: u8,
    pub rssi_dbm: Option<i8>,
}

/// The header and the frame after it.
pub(super) fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let [0, _, low, high, ..] = *bytes else { return None };
    bytes.split_at_checked(u16::from_le_bytes([low, high]).into())
}

impl Reception {
    pub fn read(header: &[u8]) -> Self {
        let mut reception = Self::default();
        reception.read_until_signal(header);
        reception
    }

    pub fn ends_in_fcs(&self) -> bool {
        self.flags & 0x10 != 0
    }

    pub fn failed_fcs(&self) -> bool {
        self.flags & 0x40 != 0
    }

    /// Some drivers give the signal only for each antenna, after all the other fields.
    fn read_until_signal(&mut self, header: &[u8]) -> Option<()> {
        let words = header.get(4..)?.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
        let count = words.clone().position(|word| word & MORE_WORDS == 0)? + 1;
        let mut at = 4 + 4 * count;
        let mut standard = true;
        for word in words.take(count) {
            let mut present = if standard { word } else { 0 };
            while let Some(&(alignment, size)) = FIELDS.get(present.trailing_zeros() as usize) {
                let bit = present.trailing_zeros() as usize;
                present &= present - 1;
                // Each alignment is a power of two, which spares a division.
                at = (at + alignment - 1) & !(alignment - 1);
                match bit {
                    FLAGS => self.flags |= header.get(at)?,
                    SIGNAL => {
                        self.rssi_dbm = Some(header.get(at)?.cast_signed());
                        return Some(());
                    }
                    _ => {}
                }
                at += size;
            }
            if standard && word & HAS_TLVS != 0 {
                return None;
            }
            if word & VENDOR_NEXT != 0 {
                at = at.next_multiple_of(2);
                at += 6 + usize::from(Cursor(header.get(at + 4..)?).u16()?);
            }
            standard = word & RADIOTAP_NEXT != 0;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_aligned_from_the_start_of_the_header() {
        // Two presence words, so the 8-byte timer starts after 4 bytes of padding.
        let header = hex::decode("00001a00230000a000000000ffffffff010203040506070810c4").unwrap();
        assert_eq!(Reception::read(&header), Reception { flags: 0x10, rssi_dbm: Some(-60) });
    }

    #[test]
    fn a_signal_given_only_for_an_antenna_is_found() {
        // Flags and RX flags, then a second namespace with signal and antenna.
        let header = hex::decode("00001200024000a02008000010ff0000b501").unwrap();
        assert_eq!(Reception::read(&header), Reception { flags: 0x10, rssi_dbm: Some(-75) });
    }
}
