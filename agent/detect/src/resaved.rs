//! Comma-separated logs that have been through a spreadsheet.

/// Rewrites what a spreadsheet saved (quotes, semicolons or tabs, decimal commas) as plain fields.
pub(crate) fn unquote(line: &[u8], plain: &mut Vec<u8>) {
    let separator = line.iter().copied().find(|byte| b",;\t|".contains(byte)).unwrap_or(b',');
    let mut quoted = false;
    plain.clear();
    for &byte in line {
        match byte {
            b'"' => quoted = !quoted,
            _ if byte == separator && !quoted => plain.push(b','),
            b',' => plain.push(b'.'),
            _ => plain.push(byte),
        }
    }
}
