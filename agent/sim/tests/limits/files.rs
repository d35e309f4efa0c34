//! Files and standard input.

use std::f64::consts::TAU;
use std::fs::{self, File};
use std::io::Read;

use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::read::GzEncoder;
use rooivalk_sim::rig::{MEMORY_CAP_BYTES, agent_command, capped};

use crate::{KIB, MIB, NO_BROKER, event_with, joined, nested, padded, words};

struct Limit {
    /// It runs in the file's folder, with the file as its standard input.
    command: &'static str,
    file: &'static str,
    most: usize,
    /// A file that has this much of what is limited.
    make: fn(usize) -> Vec<u8>,
    far: Far,
    refusal: &'static str,
}

enum Far {
    /// This many times the limit.
    Times(usize),
    /// One past the limit, and then zeros until the file is larger than the memory.
    Endless,
}

const CHECK: &str = "check --config agent.toml";
const SWEEP_ROW: &str = "2026-01-31, 08:00:00, 2400000000, 2402000000, 1000000, 20, -70.00, -70.00";

fn config(more: &str) -> String {
    let node = "site_id = 'depot'\nnode_id = 'mast'\nstate_dir = 'state'";
    format!(
        "{node}\n[uplink]\nurl = '{NO_BROKER}'\n[site]\nposition = {{ lat = 56.0, lon = -1.0 }}\n{more}"
    )
}

fn polygon(points: usize) -> String {
    let point = |index: usize| {
        let (north, east) = (TAU * (index % (points - 1)) as f64 / (points - 1) as f64).sin_cos();
        format!("[{:.8},{:.8}]", -1.0 + east / 100.0, 56.0 + north / 100.0)
    };
    format!(r#"{{"type":"Polygon","coordinates":[[{}]]}}"#, joined(points, ",", point))
}

fn sigmf(captures: usize) -> String {
    let global = r#"{"core:datatype":"ci8","core:sample_rate":2e6}"#;
    let later = ",{}".repeat(captures - 1);
    format!(r#"{{"global":{global},"captures":[{{"core:frequency":915e6}}{later}]}}"#)
}

fn tar_header(name: &str, kind: u8, size: usize) -> Vec<u8> {
    let fields =
        format!("{name:\0<124}{size:011o}\0{:\0<12}{:8}{:\0<101}ustar  ", "", "", kind as char);
    let mut header = format!("{fields:\0<512}").into_bytes();
    let sum: u32 = header.iter().map(|byte| u32::from(*byte)).sum();
    header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    header
}

/// A SigMF archive that opens with a long name of `len` bytes, or of all that follows if that is over a MiB.
fn archive(len: usize) -> Vec<u8> {
    let entry = |name, kind, content: String| {
        let mut bytes = [tar_header(name, kind, content.len()), content.into()].concat();
        bytes.resize(bytes.len().next_multiple_of(512), 0);
        bytes
    };
    if len > MIB {
        return tar_header("././@LongLink", b'L', 2 * MEMORY_CAP_BYTES);
    }
    let name = |end| entry("././@LongLink", b'L', padded("x", len, end));
    let (meta, data) = (entry("x", b'0', sigmf(1)), entry("x", b'0', "iq".repeat(KIB)));
    [name(".sigmf-meta"), meta, name(".sigmf-data"), data].concat()
}

fn pcapng(interfaces: usize) -> Vec<u8> {
    let section = words(&[0x0A0D_0D0A, 28, 0x1A2B_3C4D, 1, u32::MAX, u32::MAX, 28]);
    [section, words(&[1, 20, 127, 0, 20]).repeat(interfaces)].concat()
}

fn pcap(record_len: usize) -> Vec<u8> {
    let len = record_len as u32 - 16;
    [words(&[0xA1B2_C3D4, 0x0004_0002, 0, 0, len, 127, 0, 0, len, len]), vec![0; len as usize]]
        .concat()
}

fn wav(channels: usize, rate: usize) -> Vec<u8> {
    let (channels, rate) = (channels as u32, rate as u32);
    let format = words(&[16, 1 | channels << 16, rate, 0, (2 * channels) | 16 << 16]);
    [&b"RIFF\0\0\0\0WAVEfmt "[..], &format, b"data\0\0\0\0", &[0; 64 * KIB]].concat()
}

/// A sweep log whose second row unzips to `len` bytes, a whole number of MiB.
fn zipped_sweep(len: usize) -> Vec<u8> {
    let member = |text: String| {
        let mut zipped = Vec::new();
        GzEncoder::new(text.as_bytes(), Compression::fast())
            .read_to_end(&mut zipped)
            .expect("no IO");
        zipped
    };
    let start = member(format!("{SWEEP_ROW}\n{}", padded(SWEEP_ROW, MIB, "")));
    [start, member(" ".repeat(MIB)).repeat(len / MIB - 1)].concat()
}

const CONFIGS: &[Limit] = &[
    Limit {
        command: CHECK,
        file: "agent.toml",
        most: MIB,
        make: |len| padded(&config(""), len, "").into(),
        far: Far::Endless,
        refusal: "over 1 MiB",
    },
    Limit {
        command: CHECK,
        file: "agent.toml",
        most: 64,
        make: |count| {
            config(&joined(count, "\n", |n| {
                format!("[[sensor]]\nname = 's{n}'\nkind = 'lines'\ncommand = 'true'")
            }))
            .into()
        },
        far: Far::Times(200),
        refusal: "at most 64 sensors",
    },
    Limit {
        command: CHECK,
        file: "agent.toml",
        most: 256,
        make: |count| {
            config(&joined(count, "\n", |n| format!("[[zone]]\nname = 'z{n}'\nradius = 9"))).into()
        },
        far: Far::Times(100),
        refusal: "at most 256 zones",
    },
    Limit {
        command: CHECK,
        file: "agent.toml",
        most: 1,
        make: |count| config(&joined(count - 1, "\n", |n| format!("k{n} = 1"))).into(),
        far: Far::Times(80_000),
        refusal: "unknown key",
    },
    Limit {
        command: CHECK,
        file: "agent.toml",
        most: 64,
        make: |len| config("").replace("mast", &"m".repeat(len)).into(),
        far: Far::Times(10_000),
        refusal: "1 to 64 letters",
    },
    Limit {
        command: CHECK,
        file: "zones.json",
        most: 2 * MIB,
        make: |len| padded(&polygon(5), len, "").into(),
        far: Far::Endless,
        refusal: "larger than 2 MiB",
    },
    Limit {
        command: CHECK,
        file: "zones.json",
        most: 10_000,
        make: |points| polygon(points).into(),
        far: Far::Times(7),
        refusal: "past 10000 points",
    },
    Limit {
        command: CHECK,
        file: "zones.json",
        most: 100,
        make: |depth| {
            polygon(5).replacen('{', &format!(r#"{{"more":{},"#, nested(depth)), 1).into()
        },
        far: Far::Times(10_000),
        refusal: "recursion limit",
    },
    Limit {
        command: CHECK,
        file: "zones.json",
        most: 98,
        make: |km| {
            let east = -1.0 + km as f64 / 62.3;
            format!(
                r#"{{"type":"Polygon","coordinates":[[[-1,56],[{east},56],[-1,56.1],[-1,56]]]}}"#
            )
            .into()
        },
        far: Far::Times(50),
        refusal: "km from the site",
    },
];

const RECORDINGS: &[Limit] = &[
    Limit {
        command: "classify x.pcap",
        file: "x.pcap",
        most: 4 * MIB,
        make: pcap,
        far: Far::Times(8),
        refusal: "over 4 MiB",
    },
    Limit {
        command: "classify x.pcapng",
        file: "x.pcapng",
        most: 4096,
        make: pcapng,
        far: Far::Times(100),
        refusal: "damaged",
    },
    Limit {
        command: "classify x.sigmf-meta",
        file: "x.sigmf-meta",
        most: 16 * MIB,
        make: |len| padded(&sigmf(1), len, "").into(),
        far: Far::Endless,
        refusal: "over 16 MiB",
    },
    Limit {
        command: "classify x.sigmf-meta",
        file: "x.sigmf-meta",
        most: 100_000,
        make: |captures| sigmf(captures).into(),
        far: Far::Times(50),
        refusal: "at most 100000",
    },
    Limit {
        command: "classify x.sigmf-meta",
        file: "x.sigmf-meta",
        most: 128_000_000,
        make: |rate| sigmf(1).replace("2e6", &rate.to_string()).into(),
        far: Far::Times(10_000),
        refusal: "128 MS/s",
    },
    Limit {
        command: "classify x.sigmf-meta",
        file: "x.sigmf-meta",
        most: 1,
        make: |slowing| sigmf(1).replace("2e6", &(8000.0 / slowing as f64).to_string()).into(),
        far: Far::Times(10_000),
        refusal: "8 kS/s",
    },
    Limit {
        command: "classify x.sigmf-meta",
        file: "x.sigmf-meta",
        most: 100,
        make: |gigahertz| sigmf(1).replace("915e6", &format!("{gigahertz}e9")).into(),
        far: Far::Times(10_000),
        refusal: "100 GHz",
    },
    Limit {
        command: "classify x.sigmf",
        file: "x.sigmf",
        most: MIB,
        make: archive,
        far: Far::Endless,
        refusal: "no SigMF pair",
    },
    Limit {
        command: "classify x.wav",
        file: "x.wav",
        most: 64,
        make: |channels| wav(channels, 16_000),
        far: Far::Times(500),
        refusal: "1 to 64",
    },
    Limit {
        command: "classify x.wav",
        file: "x.wav",
        most: 384_000,
        make: |rate| wav(1, rate),
        far: Far::Times(10_000),
        refusal: "384 kHz",
    },
    Limit {
        command: "classify x.wav",
        file: "x.wav",
        most: 1,
        make: |slowing| wav(1, 4000 / slowing),
        far: Far::Times(4000),
        refusal: "384 kHz",
    },
];

const LINES: &[Limit] = &[
    Limit {
        command: "classify x.csv",
        file: "x.csv",
        most: 4 * MIB,
        make: |len| format!("{SWEEP_ROW}\n{}", padded(SWEEP_ROW, len, "")).into(),
        far: Far::Endless,
        refusal: "longer than 4 MiB",
    },
    Limit {
        command: "classify x.csv.gz",
        file: "x.csv.gz",
        most: 4 * MIB,
        make: zipped_sweep,
        far: Far::Times(50),
        refusal: "longer than 4 MiB",
    },
    Limit {
        command: "decode remote-id --hex",
        file: "x.txt",
        most: 9,
        make: |pages| format!("f219{pages:02x}{}", format!("{:0<50}", 22).repeat(pages)).into(),
        far: Far::Times(28),
        refusal: r#""ok":false"#,
    },
    Limit {
        command: "classify x.jsonl",
        file: "x.jsonl",
        most: MIB,
        make: |len| padded(&event_with("0"), len, "").into(),
        far: Far::Endless,
        refusal: "longer than 1 MiB",
    },
    Limit {
        command: "classify x.jsonl",
        file: "x.jsonl",
        most: 126,
        make: |depth| event_with(&nested(depth)).into(),
        far: Far::Times(200),
        refusal: "recursion limit",
    },
    Limit {
        command: "decode remote-id --hex",
        file: "x.txt",
        most: 64 * KIB,
        make: |len| padded("00", len - 1, "").into(),
        far: Far::Endless,
        refusal: "over 64 KiB",
    },
    Limit {
        command: "decode live-wire",
        file: "x.txt",
        most: 2 * MIB,
        make: |len| "00".repeat(len).into(),
        far: Far::Endless,
        refusal: "2 MiB",
    },
];

impl Limit {
    /// Whether the agent succeeds, and what it complains of.
    fn run(&self, content: &[u8], file_len: Option<usize>) -> Result<(bool, String)> {
        let folder = tempfile::tempdir()?;
        let path = |name| folder.path().join(name);
        fs::write(path("agent.toml"), config("[[zone]]\nname = 'fence'\ngeojson = 'zones.json'"))?;
        fs::write(path("x.sigmf-data"), [0; 4 * KIB])?;
        fs::write(path(self.file), content)?;
        if let Some(len) = file_len {
            File::options().write(true).open(path(self.file))?.set_len(len as u64)?;
        }
        let mut command = capped(agent_command()?.args(self.command.split(' ')));
        let ended = command.current_dir(&folder).stdin(File::open(path(self.file))?).output()?;
        let said = String::from_utf8_lossy_owned([ended.stdout, ended.stderr].concat());
        ensure!(
            matches!(ended.status.code(), Some(0 | 1)),
            "{}: {}: {said}",
            self.refusal,
            ended.status
        );
        Ok((ended.status.success(), said))
    }

    fn holds(&self) -> Result<()> {
        let Self { most, make, refusal, .. } = self;
        let (succeeded, said) = self.run(&make(*most), None)?;
        ensure!(succeeded && !said.contains(refusal), "at the limit of `{refusal}`: {said}");
        let (_, said) = match self.far {
            Far::Times(times) => self.run(&make(most * times), None)?,
            Far::Endless => self.run(&make(most + 1), Some(MEMORY_CAP_BYTES + MIB))?,
        };
        ensure!(said.contains(refusal), "nothing says `{refusal}`: {said}");
        Ok(())
    }
}

fn all_hold(limits: &[Limit]) {
    let faults: Vec<_> =
        limits.iter().filter_map(|limit| Some(limit.holds().err()?.to_string())).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn configs_and_zones() {
    all_hold(CONFIGS);
}

#[test]
fn recordings() {
    all_hold(RECORDINGS);
}

#[test]
fn lines_of_text() {
    all_hold(LINES);
}
