//! A sweep log gives the same rows wherever its bytes are cut.
#![no_main]

use rooivalk_detect::spectrum::sweep::{Parser, Row};

fn looks(pieces: &[&[u8]]) -> Vec<String> {
    let (mut parser, mut looks) = (Parser::default(), Vec::new());
    parser.all_bands = true;
    let mut keep =
        |row: Row<'_>| looks.extend(matches!(row, Row::Look(_)).then(|| format!("{row:?}")));
    pieces.iter().for_each(|piece| parser.push(piece, &mut keep));
    parser.finish(&mut keep);
    looks
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (head, tail) = bytes.split_at(bytes.len() / 2);
    assert_eq!(looks(&[bytes]), looks(&[head, tail]));
});
