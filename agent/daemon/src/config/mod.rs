//! The config file. The daemon and every tool read it through [`Config::load`].

mod findings;
mod reference;
mod section;
mod sensor;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use findings::{Findings, without_secrets};
pub use reference::reference;
use rooivalk_contracts::{Name, NodeName};
use rooivalk_detect::fusion::{self, Rules};
use schemars::JsonSchema;
use section::Problem;
pub use section::{Check, Section};
pub use sensor::Sensor;
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Fault, api, downlink, enrich, outputs, store, uplink};

/// Where the config is unless `--config` says otherwise.
pub const DEFAULT_PATH: &str = "/etc/rooivalk/agent.toml";
const MAX_BYTES: usize = 1 << 20;
const MAX_SENSORS: usize = 64;
const TABLES: &[&str] = &[
    "uplink",
    "api",
    "store",
    "policy",
    "tools",
    "model",
    "tak",
    "home_assistant",
    "sensor",
    "site",
    "zone",
    "own_aircraft",
    "mute",
    "privacy",
    "gate",
];

/// The keys before the first table.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Top {
    /// The site that this node watches. It is part of every topic.
    site_id: Name,
    /// This node within the site. No two boxes may share it.
    node_id: Name,
    /// The folder of the node's key and queue.
    #[serde(default = "default_state_dir")]
    state_dir: PathBuf,
}

fn default_state_dir() -> PathBuf {
    "/var/lib/rooivalk".into()
}

/// A config that the agent can run with. Its paths are absolute.
#[derive(Debug, Clone)]
pub struct Config {
    /// `site_id` and `node_id`.
    pub name: NodeName,
    /// `state_dir`.
    pub state_dir: PathBuf,
    /// `[uplink]`.
    pub uplink: uplink::Settings,
    /// `[api]`.
    pub api: api::Settings,
    /// `[store]`.
    pub store: store::Settings,
    /// `[policy]`.
    pub policy: downlink::PolicySettings,
    /// `[tools]` and `[model]`.
    pub enrichment: enrich::Settings,
    /// Each `[[tak]]`, and `[home_assistant]`.
    pub outputs: outputs::Settings,
    /// Each `[[sensor]]`.
    pub sensors: Vec<Sensor>,
    /// `[site]`, `[[zone]]`, `[[own_aircraft]]`, `[[mute]]`, `[privacy]` and `[gate]`.
    pub rules: Rules,
    /// Faults that do not stop the agent.
    pub warnings: Findings,
}

impl Config {
    /// Reads the file, or gives every fault in it.
    pub fn load(path: &Path) -> Result<Self, Findings> {
        Self::parse(path, &read_text(path)?)
    }

    /// Reads `text` as if it stood in the file at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Findings> {
        let (config, warnings) = checked(path, text, Self::read)?;
        Ok(Self { warnings, ..config })
    }

    /// Reads only the site and its rules, so that they can be tried where the node's receivers and certificates are not.
    pub fn load_rules(path: &Path) -> Result<(Name, Rules), Findings> {
        let read = |check: &mut Check<'_>| {
            let (top, rules) = (read_top(check), read_rules(check));
            Some((top?.site_id, rules?))
        };
        checked(path, &read_text(path)?, read).map(|(site, _)| site)
    }

    /// Reads only the node's name, state directory and `[api]`, so that it can be asked while the rest is being mended.
    pub fn load_local(path: &Path) -> Result<(NodeName, PathBuf, api::Settings), Findings> {
        let read = |check: &mut Check<'_>| {
            let (top, api) = (read_top(check), check.table("api"));
            let Top { site_id, node_id, state_dir } = top?;
            Some((NodeName { site_id, node_id }, state_dir, api?))
        };
        checked(path, &read_text(path)?, read).map(|(local, _)| local)
    }

    /// Every table is read before any `?`, so that one fault does not hide the next.
    fn read(check: &mut Check<'_>) -> Option<Self> {
        let (top, rules, sensors) = (read_top(check), read_rules(check), read_sensors(check));
        let uplink = check.table("uplink");
        let api = check.table("api");
        let store = check.table("store");
        let policy = check.table("policy");
        let (tools, model) = (check.table("tools"), check.optional_table("model"));
        let tak = check.tables("tak", |check| check.read());
        let home_assistant = check.optional_table("home_assistant");
        let Top { site_id, node_id, state_dir } = top?;
        Some(Self {
            name: NodeName { site_id, node_id },
            state_dir,
            uplink: uplink?,
            api: api?,
            store: store?,
            policy: policy?,
            enrichment: enrich::Settings { tools: tools?, model },
            outputs: outputs::Settings { tak, home_assistant },
            sensors,
            rules: rules?,
            warnings: Findings::default(),
        })
    }
}

fn read_text(path: &Path) -> Result<String, Fault> {
    let bytes = read_at_most(path, MAX_BYTES + 1).map_err(|error| {
        let fault = Fault::io(format_args!("read the config {}", path.display()), &error);
        match error.kind() {
            io::ErrorKind::NotFound => Fault {
                fix: "write one with `rooivalk-agent init`, or name yours with --config".into(),
                ..fault
            },
            io::ErrorKind::PermissionDenied => Fault {
                fix: "run this with sudo; for the service, give the file to the group rooivalk"
                    .into(),
                ..fault
            },
            _ => fault,
        }
    })?;
    if bytes.len() > MAX_BYTES {
        return Err(Fault::new(
            format!("{} is over 1 MiB", path.display()),
            "name the config file; keep polygons in a GeoJSON file",
        ));
    }
    String::from_utf8(bytes).map_err(|_| {
        Fault::new(
            format!("{} is not UTF-8 text", path.display()),
            "save it again with the encoding UTF-8",
        )
    })
}

fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What `read` makes of `text` with the faults that are not fatal, or else all the faults.
fn checked<T>(
    path: &Path,
    text: &str,
    read: impl FnOnce(&mut Check<'_>) -> Option<T>,
) -> Result<(T, Findings), Findings> {
    let file = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let (root, errors) = DeTable::parse_recoverable(text);
    let mut problems: Vec<_> = errors
        .iter()
        .take(Findings::MOST_SHOWN)
        .map(|error| Problem::of_syntax(error, text))
        .collect();
    let piece = Spanned::new(0..0, DeValue::Table(root.into_inner()));
    let value =
        read(&mut Check { file: &file, also_known: TABLES, piece, problems: &mut problems });
    let is_usable = !problems.iter().any(|problem| problem.is_fatal);
    let findings = Findings::new(path, text, problems);
    match value.filter(|_| is_usable) {
        Some(value) => Ok((value, findings)),
        None => Err(findings),
    }
}

fn read_top(check: &mut Check<'_>) -> Option<Top> {
    let mut top: Top = check.without(TABLES).deserialize()?;
    check.resolve(&mut top.state_dir);
    Some(top)
}

fn read_sensors(check: &mut Check<'_>) -> Vec<Sensor> {
    let mut names = Vec::new();
    check.tables("sensor", |check| {
        let name = check.text("name");
        if let Some(name) = name.as_ref().filter(|_| names.contains(&name)) {
            check.fault(
                "name",
                Fault::new(
                    format!("an earlier sensor is named `{name}` too"),
                    "give each sensor its own name",
                ),
            );
        }
        names.push(name);
        if names.len() == MAX_SENSORS + 1 {
            check.fault(
                "",
                Fault::new(
                    format!("a node has at most {MAX_SENSORS} sensors"),
                    "move the rest to another node",
                ),
            );
        }
        Sensor::read(check)
    })
}

fn read_rules(check: &mut Check<'_>) -> Option<Rules> {
    let faults_before = check.problems.len();
    let settings = fusion::Settings {
        site: check.plain_table("site"),
        zones: check.tables("zone", |check| check.deserialize()),
        own_aircraft: check.tables("own_aircraft", |check| check.deserialize()),
        mutes: check.tables("mute", |check| check.deserialize()),
        privacy: check.plain_table("privacy"),
        gate: check.plain_table("gate"),
    };
    if check.problems.len() > faults_before {
        return None; // What is left of them could seem wrong in ways that it is not.
    }
    let folder = check.folder().to_owned();
    let errors = match Rules::new(&settings, |path| {
        read_at_most(&folder.join(path), fusion::MAX_GEOJSON_BYTES + 1)
    }) {
        Ok(rules) => return Some(rules),
        Err(errors) => errors,
    };
    for error in errors {
        let table = check.piece.get_ref().get(error.section).unwrap_or(&check.piece);
        let table =
            error.index.and_then(|index| table.get_ref().get(index)).unwrap_or(table).clone();
        check.within(table).fault(error.key, Fault::new(error.problem, error.fix));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "site_id = \"depot\"\nnode_id = \"mast\"\nstate_dir = \"state\"\n[uplink]\nurl = \"mqtts://broker.example.com\"\n";

    fn parse(text: &str) -> Result<Config, Findings> {
        Config::parse(Path::new("/srv/agent.toml"), text)
    }

    #[test]
    fn a_file_from_notepad_works_and_paths_start_at_it() {
        let config = parse(&format!("\u{feff}{}", GOOD.replace('\n', "\r\n"))).unwrap();
        assert_eq!(config.state_dir, Path::new("/srv/state"));
    }

    #[test]
    fn every_fault_is_reported_once_in_the_order_of_the_lines() {
        let text = GOOD.replace("node_id", "nod_id")
            + "[store]\nmax_size = 2 GB\n[api]\ntokn = 'hunter2'\n[sensor]\n";
        let findings = parse(&text).unwrap_err();
        let lines: Vec<_> =
            findings.0.iter().map(|fault| fault.what.split(':').nth(1).unwrap()).collect();
        assert_eq!(lines, ["2", "7", "9", "10"], "{findings}");
        assert!(!findings.to_string().contains("hunter2"));
    }

    #[test]
    fn what_cannot_be_seen_is_named() {
        for (text, cause) in [
            (GOOD.replace('\n', "\r"), "carriage return"),
            (GOOD.replace(" = ", "\u{a0}= "), "no-break space"),
            (GOOD.replace("[uplink]\nurl", "# url"), "add a table [uplink]"),
        ] {
            let findings = parse(&text).unwrap_err().to_string();
            assert!(findings.contains(cause), "{findings}");
        }
    }

    #[test]
    fn damaged_and_deeply_nested_configs_are_refused_without_a_panic() {
        assert!(parse(&format!("a = {}", "[".repeat(100_000))).is_err());
        let whole = format!(
            "{GOOD}[[sensor]]\nname = 'a'\nkind = 'lines'\ncommand = ['cat']\n[site]\nposition = {{ lat = 1, lon = 2 }}\n"
        );
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut text = whole.clone();
            let at = random.usize(..text.len() - 3);
            text.replace_range(
                at..at + random.usize(..3),
                random.choice(["", "[", "]", "=", "\"", "\n", ".", "é", "1"]).unwrap(),
            );
            assert!(parse(&text).err().is_none_or(|findings| !findings.0.is_empty()), "{text}");
        }
    }
}
