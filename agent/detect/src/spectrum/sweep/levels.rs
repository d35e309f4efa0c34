//! The levels of a row. Written to two decimals they take a few thousand values, so each is worked out once.

use super::fields::{Fields, level};

const SLOT_BITS: u32 = 14;
/// As long as `-104.25`. A longer field is read all the same, only more slowly.
const MOST_TEXT: usize = 7;

/// The levels read lately, each with its text packed into a number.
pub(super) struct Levels(Vec<(u64, f32)>);

impl Default for Levels {
    fn default() -> Self {
        Self(vec![(0, 0.0); 1 << SLOT_BITS])
    }
}

impl Levels {
    /// Takes one level off the front of a row.
    #[inline]
    pub fn take(&mut self, fields: &mut Fields<'_>) -> f32 {
        // The leading 1 tells any text from an empty slot.
        let (mut text, mut rest) = (1_u64, fields.0.trim_prefix(b" "));
        for _ in 0..=MOST_TEXT {
            match rest.split_off_first() {
                Some(b',') | None => {
                    let slot = text.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - SLOT_BITS);
                    let slot = &mut self.0[slot as usize];
                    if slot.0 != text {
                        *slot = (text, level(fields.number()));
                    }
                    fields.0 = rest;
                    return slot.1;
                }
                Some(&byte) => text = text << 8 | u64::from(byte),
            }
        }
        level(fields.number())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_level_is_the_one_that_its_text_gives() {
        let (mut random, mut levels) = (fastrand::Rng::with_seed(1), Levels::default());
        let bytes = b"0123456789--..,,,  e#\0";
        let line: Vec<u8> = (0..500_000).map(|_| *random.choice(bytes).unwrap()).collect();
        let (mut remembered, mut fresh) = (Fields(&line), Fields(&line));
        while !fresh.0.is_empty() {
            assert_eq!(levels.take(&mut remembered).to_bits(), level(fresh.number()).to_bits());
            assert_eq!(remembered.0.len(), fresh.0.len());
        }
    }
}
