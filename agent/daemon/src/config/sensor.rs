//! `[[sensor]]`: the keys that every kind has. The rest belong to the kind.

use std::sync::Arc;
use std::time::Duration;

use rooivalk_contracts::Name;
use rooivalk_contracts::units::Span;
use schemars::JsonSchema;
use serde::Deserialize;

use super::section::{Check, unknown};

use crate::sensors::{KINDS, Source};

/// One receiver, feed or recording. There may be none or many.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Common {
    /// What status and packets call it.
    name: Name,
    /// `remote-id`, `iq`, `sweep`, `audio` or `lines`.
    #[expect(
        dead_code,
        reason = "read apart, so that a wrong name does not hide the faults of the kind's keys"
    )]
    kind: String,
    /// The silence after which it is reported as deaf and restarted; `"0s"` for never. Each kind has its own default.
    deaf_after: Option<Span>,
}

const COMMON_KEYS: [&str; 3] = ["name", "kind", "deaf_after"];

/// One `[[sensor]]`.
#[derive(Debug, Clone)]
pub struct Sensor {
    /// Its name.
    pub name: Arc<str>,
    /// Its kind.
    pub kind: &'static str,
    /// The silence that makes it deaf.
    pub deaf_after: Option<Duration>,
    /// What reads it.
    pub source: Arc<dyn Source>,
    /// Its keys as written, by which a reload knows that it has not changed.
    written: toml::Table,
}

impl PartialEq for Sensor {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl Sensor {
    pub(super) fn read(check: &mut Check<'_>) -> Option<Self> {
        let written = check.deserialize()?;
        let common = check.deserialize::<Common>();
        let kind = Self::kind(check)?;
        let (source, Common { name, deaf_after, .. }) =
            ((kind.read)(&mut check.without(&COMMON_KEYS))?, common?);
        let deaf_after = deaf_after
            .map_or(source.deaf_after(), |span| Some(span.0).filter(|limit| !limit.is_zero()));
        let deaf_after = deaf_after.filter(|_| source.recording().is_none());
        Some(Self { name: name.as_str().into(), kind: kind.name, deaf_after, source, written })
    }

    fn kind(check: &mut Check<'_>) -> Option<&'static crate::sensors::Kind> {
        let word = check.text("kind")?;
        let kind =
            KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(&word.replace('_', "-")));
        if kind.is_none() {
            let fault =
                unknown("kind", &word, &KINDS.iter().map(|kind| kind.name).collect::<Vec<_>>());
            check.fault("kind", fault);
        }
        kind
    }
}
