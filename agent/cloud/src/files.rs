//! Small files that people write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

/// The largest policy, certificate, key or password file.
const MAX_BYTES: u64 = 1 << 20;

/// A UTF-8 file's text, less any byte-order mark.
pub fn read_text(file: &Path) -> anyhow::Result<String> {
    let name = file.display();
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}\nfix: check its path, owner and mode"))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{name} is over 1 MiB\nfix: name the right file");
    let text = std::str::from_utf8(&bytes)
        .with_context(|| format!("{name} is not UTF-8 text\nfix: save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// A password or token, less the line end that editors add.
pub fn read_secret(file: &Path) -> anyhow::Result<String> {
    Ok(read_text(file)?.trim_end_matches(['\r', '\n']).to_owned())
}
