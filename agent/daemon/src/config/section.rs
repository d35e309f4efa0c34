//! Reads one table of the config, going on after each fault so that all are reported at once.

use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeValue, ValueDeserializer};

use super::Findings;
use crate::Fault;

/// A piece of the config with its place in the file.
pub type Piece<'a> = Spanned<DeValue<'a>>;

/// A table of the config.
pub trait Section: DeserializeOwned {
    /// Resolves relative paths, and reports what serde cannot see, such as keys that conflict.
    fn settle(&mut self, _check: &mut Check<'_>) {}
}

/// A fault at a place in the config's text.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// The bytes at fault.
    pub span: Range<usize>,
    /// What is wrong with them.
    pub fault: Fault,
    /// Whether the agent cannot run with it. It does not leave a site unwatched over a file's mode.
    pub is_fatal: bool,
}

impl Problem {
    pub(super) fn of_syntax(error: &toml::de::Error, text: &str) -> Self {
        let line = text
            .lines()
            .nth(super::findings::line_at(text, error.span().unwrap_or_default().start))
            .unwrap_or_default();
        let fix = match error.message() {
            _ if line.contains('\r') => {
                "its lines end in a bare carriage return: save it with Unix or Windows line endings"
            }
            _ if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) => {
                "it has a no-break space, as text from a web page does: type the line again"
            }
            _ if line.starts_with("```") => {
                "remove this line, which was copied from around the example"
            }
            message if message.contains("duplicate") => {
                "keep one; tables that repeat, such as [[sensor]], have double brackets"
            }
            message if message.contains("escape") => "write a path with / or in 'single quotes'",
            _ => {
                "write `key = value`, with text and anything that has a unit in straight \"quotes\""
            }
        };
        Self {
            span: error.span().unwrap_or_default(),
            fault: Fault::new(error.message(), fix),
            is_fatal: true,
        }
    }
}

/// Collects the faults of one table.
pub struct Check<'a> {
    pub(super) file: &'a Path,
    /// Keys of the table that are read elsewhere, and so are worth suggesting.
    pub(super) also_known: &'static [&'static str],
    pub(super) piece: Piece<'a>,
    pub(super) problems: &'a mut Vec<Problem>,
}

impl Check<'_> {
    /// Reports a fault on the line of `key`, or on the table's header if the key is absent.
    pub fn fault(&mut self, key: &str, fault: Fault) {
        self.problems.push(Problem { span: self.span_of(key), fault, is_fatal: true });
    }

    /// As [`Self::fault`], for one that fails `check` but need not stop the agent.
    pub fn warn(&mut self, key: &str, fault: Fault) {
        self.problems.push(Problem { span: self.span_of(key), fault, is_fatal: false });
    }

    /// The folder of the config file, where relative paths start.
    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(self.file)
    }

    /// Resolves `path`, which need not exist yet.
    pub fn resolve(&self, path: &mut PathBuf) {
        *path = self.folder().join(&*path);
    }

    /// Resolves `path` and reports it unless it can be read.
    pub fn readable(&mut self, key: &str, path: &mut PathBuf) {
        self.resolve(path);
        let readable = if path.is_dir() {
            Err(rustix::io::Errno::ISDIR)
        } else {
            rustix::fs::access(&*path, rustix::fs::Access::READ_OK)
        };
        if let Err(error) = readable {
            self.fault(key, Fault::io(format_args!("read {}", path.display()), &error.into()));
        }
    }

    /// As [`Self::readable`], and reports a file that every user can read.
    pub fn secret(&mut self, key: &str, path: &mut PathBuf) {
        self.readable(key, path);
        self.private(key, path);
    }

    /// Reports a secret in `key` if every user can read the config itself.
    pub fn inline_secret(&mut self, key: &str) {
        self.private(key, self.file);
    }

    fn private(&mut self, key: &str, path: &Path) {
        if path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o004 != 0)
        {
            let path = path.display();
            let fix = format!("run `chmod 640 {path}` and `chgrp rooivalk {path}`");
            self.warn(key, Fault::new(format!("every user can read the secret in {path}"), fix));
        }
    }

    /// Whether `key` is written in this table, even with a value that was refused.
    pub fn has(&self, key: &str) -> bool {
        self.piece.get_ref().get(key).is_some()
    }

    fn span_of(&self, key: &str) -> Range<usize> {
        self.piece.get_ref().get(key).unwrap_or(&self.piece).span()
    }

    /// Reports unless exactly one of the `keys` is given.
    pub fn exactly_one(&mut self, keys: &[&str]) {
        let given: Vec<_> = keys.iter().filter(|key| self.has(key)).collect();
        match given[..] {
            [_] => {}
            [] => self.fault(
                "",
                Fault::new(
                    "nothing says where to read from",
                    format!("add one of: {}", keys.join(", ")),
                ),
            ),
            [first, second, ..] => self.fault(
                second,
                Fault::new(format!("`{first}` and `{second}` are both set"), "keep only one"),
            ),
        }
    }
}

/// Walking the file, for the loader.
impl<'a> Check<'a> {
    pub(super) fn within(&mut self, piece: Piece<'a>) -> Check<'_> {
        Check { file: self.file, also_known: &[], piece, problems: self.problems }
    }

    /// This table less the `keys` that are read elsewhere.
    pub(super) fn without(&mut self, keys: &'static [&'static str]) -> Check<'_> {
        let mut piece = self.piece.clone();
        if let DeValue::Table(table) = piece.get_mut() {
            keys.iter().for_each(|key| drop(table.remove(*key)));
        }
        Check { also_known: keys, ..self.within(piece) }
    }

    pub(super) fn text(&self, key: &str) -> Option<String> {
        self.piece.get_ref().get(key)?.get_ref().as_str().map(str::to_owned)
    }

    /// The table `[key]`, which reads as empty if it is absent.
    fn child(&mut self, key: &str) -> Check<'_> {
        let mut found = self.piece.get_ref().get(key).cloned();
        if found.take_if(|piece| !piece.get_ref().is_table()).is_some() {
            self.fault(
                key,
                Fault::new(
                    format!("`{key}` must be one table"),
                    format!("head it with the line [{key}]"),
                ),
            );
        }
        self.within(found.unwrap_or(Spanned::new(0..0, DeValue::Table(Default::default()))))
    }

    pub(super) fn table<T: Section>(&mut self, key: &str) -> Option<T> {
        let faults_before = self.problems.len();
        let section = self.child(key).read();
        if !self.has(key) {
            for problem in &mut self.problems[faults_before..] {
                problem.fault.fix =
                    format!("add a table [{key}], and under it: {}", problem.fault.fix);
            }
        }
        section
    }

    pub(super) fn optional_table<T: Section>(&mut self, key: &str) -> Option<T> {
        self.has(key).then(|| self.table(key))?
    }

    pub(super) fn plain_table<T: DeserializeOwned + Default>(&mut self, key: &str) -> T {
        self.child(key).deserialize().unwrap_or_default()
    }

    /// What `read` makes of each `[[key]]`.
    pub(super) fn tables<T>(
        &mut self,
        key: &str,
        mut read: impl FnMut(&mut Check<'_>) -> Option<T>,
    ) -> Vec<T> {
        match self.piece.get_ref().get(key).map(|piece| piece.get_ref().clone()) {
            Some(DeValue::Array(items)) => {
                items.into_iter().filter_map(|item| read(&mut self.within(item))).collect()
            }
            Some(_) => {
                self.fault(
                    key,
                    Fault::new(
                        format!("`{key}` may repeat, so it takes double brackets"),
                        format!("head it with the line [[{key}]]"),
                    ),
                );
                Vec::new()
            }
            None => Vec::new(),
        }
    }

    /// Reads the table as a `T` and settles it. `None` means that a fault was reported.
    pub fn read<T: Section>(&mut self) -> Option<T> {
        let mut section: T = self.deserialize()?;
        section.settle(self);
        Some(section)
    }

    /// Drops each key that serde refuses and tries again.
    pub(super) fn deserialize<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut piece = self.piece.clone();
        let mut explained: Vec<String> = Vec::new();
        loop {
            let error = match T::deserialize(ValueDeserializer::from(piece.clone())) {
                Ok(section) => return Some(section),
                Err(error) => error,
            };
            let span = error.span().unwrap_or(piece.span());
            let mut quoted = error.message().split('`').skip(1).step_by(2);
            if error.message().starts_with("missing field") {
                let key = quoted.next().unwrap_or_default();
                if !explained.iter().any(|known| known == key) {
                    let fault = Fault::new(
                        format!("`{key}` is missing"),
                        format!("add a line `{key} = ...`"),
                    );
                    self.problems.push(Problem { span, fault, is_fatal: true });
                }
                return None;
            }
            let dropped = drop_key_at(piece.get_mut(), span.start);
            let fault = if error.message().starts_with("unknown ") {
                let found = quoted.next().unwrap_or_default();
                let is_key = error.message().starts_with("unknown field");
                let known: Vec<_> =
                    quoted.chain(self.also_known.iter().copied().filter(|_| is_key)).collect();
                explained.extend(nearest(found, &known).map(str::to_owned));
                unknown(if is_key { "key" } else { "value" }, found, &known)
            } else {
                wrong_value(dropped.as_deref().unwrap_or("this"), error.message())
            };
            self.problems.push(Problem { span, fault, is_fatal: true });
            // Each try copies the table, so a file of another kind with many keys would take hours.
            explained.push(dropped.filter(|_| self.problems.len() < Findings::MOST_SHOWN)?);
        }
    }
}

/// Removes the innermost key whose name or value covers `offset`, and returns its name.
fn drop_key_at(value: &mut DeValue<'_>, offset: usize) -> Option<String> {
    match value {
        DeValue::Array(items) => {
            items.iter_mut().find_map(|item| drop_key_at(item.get_mut(), offset))
        }
        DeValue::Table(table) => table
            .iter_mut()
            .find_map(|(_, inner)| drop_key_at(inner.get_mut(), offset))
            .or_else(|| {
                let covers = |span: Range<usize>| span.contains(&offset);
                let key = table
                    .iter()
                    .find(|(key, inner)| covers(key.span()) || covers(inner.span()))?
                    .0
                    .clone();
                table.remove(&key);
                Some(key.into_inner().into_owned())
            }),
        _ => None,
    }
}

fn nearest<'a>(found: &str, known: &[&'a str]) -> Option<&'a str> {
    let found = found.to_lowercase();
    let scored = known.iter().map(|word| (strsim::jaro_winkler(&found, word), *word));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

/// A word that is not among the `known` ones, with the nearest of them as the cure.
pub(super) fn unknown(noun: &str, found: &str, known: &[&str]) -> Fault {
    let fix = match nearest(found, known) {
        Some(word) => format!("did you mean `{word}`? Known here: {}", known.join(", ")),
        None => "remove it".to_owned(),
    };
    Fault::new(format!("unknown {noun} `{}`", rooivalk_contracts::text::printable(found, 60)), fix)
}

fn wrong_value(key: &str, message: &str) -> Fault {
    // The value is left out: the line is shown anyway, unless it holds a secret.
    let wanted =
        match message.rsplit_once(", expected ").or_else(|| message.split_once("` is not ")) {
            Some((_, "a boolean")) => "true or false, without quotes",
            Some((_, "a string" | "path string")) => "text in quotes",
            Some((_, "a sequence")) => "a list in [ ], or a table with a [[double]] header",
            Some((_, "f32" | "f64")) => "a number, without quotes",
            Some((_, "u8" | "u16" | "u32" | "u64" | "usize")) => {
                "a whole number in range, without quotes"
            }
            Some((_, "socket address")) => "an address and port such as \"127.0.0.1:7080\"",
            Some((_, other)) if other.starts_with("struct ") => "a table with a [single] header",
            Some((_, other)) => other,
            None if message.starts_with("a ") => message,
            None => {
                return Fault::new(
                    format!("`{key}` cannot be used: {message}"),
                    "correct it; docs/config.md lists every key",
                );
            }
        };
    Fault::new(format!("`{key}` has a value that cannot be used"), format!("write {wanted}"))
}
