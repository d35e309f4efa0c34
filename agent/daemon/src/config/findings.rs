//! The faults of a config, put for the technician: the place, the line itself, and the cure.

use std::fmt;
use std::path::Path;

use rooivalk_contracts::text::printable;

use super::section::Problem;
use crate::Fault;

/// Every fault of a config, in the order of its lines.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Findings(pub Vec<Fault>);

impl Findings {
    pub(super) const MOST_SHOWN: usize = 50;

    pub(super) fn new(path: &Path, text: &str, mut problems: Vec<Problem>) -> Self {
        problems.truncate(Self::MOST_SHOWN);
        problems.sort_by_cached_key(|problem| line_at(text, problem.span.start));

        // A line that is not TOML is half read, and what is made of the half would only mislead.
        problems.dedup_by_key(|problem| {
            (problem.span.end > 0)
                .then(|| line_at(text, problem.span.start))
                .ok_or(problem.fault.what.clone())
        });
        let place = |Problem { span, fault, .. }: Problem| {
            if span.end == 0 {
                return fault.at(path.display());
            }
            let index = line_at(text, span.start);
            let line = without_secrets(text.lines().nth(index).unwrap_or_default());
            let what = format!(
                "{}:{}: {}\n{:>5} | {line}",
                path.display(),
                index + 1,
                fault.what,
                index + 1
            );
            Fault { what, ..fault }
        };
        Self(problems.into_iter().map(place).collect())
    }
}

pub(super) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// A line of a config with the value cut off if it could be a secret, whatever the key's spelling.
pub fn without_secrets(line: &str) -> String {
    let lower = line.to_lowercase();
    let has_login = lower.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']));
    let names_secret = ["tok", "pass", "pwd", "secret", "api_key", "apikey"]
        .iter()
        .any(|word| lower.contains(word));
    let line = printable(line.replace('\t', " ").trim_end(), 160);
    match line.split_once(['=', ':', '"', '\'']) {
        Some((key, _)) if has_login || names_secret => format!("{} = (hidden)", key.trim_end()),
        _ => line,
    }
}

impl From<Fault> for Findings {
    fn from(fault: Fault) -> Self {
        Self(vec![fault])
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n\n"))
    }
}

impl std::error::Error for Findings {}
