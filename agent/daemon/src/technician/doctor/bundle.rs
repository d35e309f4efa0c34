//! The support archive. The node's key, its store and its evidence are never opened for it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::redact::Redactor;
use crate::Fault;
use crate::technician::file::write_whole;
use crate::technician::init::receivers;

/// Writes a gzipped tar of the report and what a supporter would ask for next.
pub(super) fn write(
    path: &Path,
    config: &Path,
    report: &str,
    status: Option<&str>,
) -> Result<(), Fault> {
    let mut text = String::new();
    let _ = File::open(config).and_then(|file| file.take(1 << 20).read_to_string(&mut text));
    let (redactor, config) = Redactor::of_config(&text);
    let files = [
        ("doctor.txt", redactor.text(report)),
        ("agent.toml", config),
        ("status.json", redactor.json(status.unwrap_or("null"))),
        ("warnings.log", redactor.text(&warnings())),
        ("system.txt", system()),
    ];
    let written = write_whole(path, 0o644, |out| {
        let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::default()));
        for (name, text) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(crate::clock::wall().seconds() as u64);
            archive.append_data(
                &mut header,
                format!("rooivalk-support/{name}"),
                text.as_bytes(),
            )?;
        }
        archive.into_inner()?.finish().map(drop)
    });
    written.map_err(|error: io::Error| Fault::io(format_args!("write {}", path.display()), &error))
}

/// Only warnings and errors: the rest of the log quotes summaries and advisories.
fn warnings() -> String {
    let mut journal = Command::new("journalctl");
    journal.args([
        "--unit=rooivalk-agent",
        "--priority=warning",
        "--lines=1000",
        "--output=short-iso",
        "--utc",
    ]);
    match journal.stdin(Stdio::null()).output() {
        Ok(ended) => String::from_utf8_lossy_owned([ended.stdout, ended.stderr].concat()),
        Err(error) => format!("cannot run journalctl: {error}\n"),
    }
}

fn system() -> String {
    let kernel = rustix::system::uname();
    let (release, machine) =
        (kernel.release().to_string_lossy(), kernel.machine().to_string_lossy());
    let mut text =
        format!("rooivalk-agent {}\nLinux {release} {machine}\n", env!("CARGO_PKG_VERSION"));
    for path in [
        "/etc/os-release",
        "/proc/device-tree/model",
        "/proc/uptime",
        "/proc/loadavg",
        "/proc/meminfo",
    ] {
        if let Ok(contents) = std::fs::read_to_string(path) {
            text += &format!("\n# {path}\n{}\n", contents.trim_end_matches(['\0', '\n']));
        }
    }
    let found = receivers::find(Path::new("/"), receivers::is_on_path);
    found
        .iter()
        .fold(text + "\n# receivers\n", |text, receiver| text + &receiver.description + "\n")
}
