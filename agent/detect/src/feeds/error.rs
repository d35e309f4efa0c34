//! Why a record of a feed cannot be used.

use rooivalk_contracts::text::printable;

/// A record that cannot be used, and where it starts.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct LineError {
    /// From 1.
    pub line: u64,
    /// What is wrong with it.
    pub cause: FeedError,
}

/// Why a record cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FeedError {
    /// On a serial port this is a device's own log, and no fault.
    #[error("it is neither a JSON object nor an SBS message")]
    PlainText,
    /// It ends early.
    #[error("it is cut short")]
    Cut,
    /// It starts as JSON, and does not go on as JSON.
    #[error("it is not valid JSON: {0}")]
    Syntax(String),
    /// It is longer than [`super::MAX_RECORD_LEN`].
    #[error("it is longer than 1 MiB")]
    TooLong,
    /// It would take too much memory to parse.
    #[error("it holds more than 30,000 objects and lists")]
    TooIntricate,
    /// A request holds more than [`super::MAX_EVENTS`].
    #[error("the request holds more than 10,000 observations")]
    TooMany,
    /// JSON with none of the keys that mark a format.
    #[error("its keys are those of no known feed")]
    UnknownFormat,
    /// Something else was sent to the camera's webhook.
    #[error("it is not a camera's detection")]
    NotCamera,
    /// A key that the format needs is absent or empty.
    #[error("`{0}` is missing")]
    Missing(&'static str),
    /// A key's value is of the wrong type or out of range.
    #[error("`{key}` cannot be used: {why}")]
    Invalid {
        /// The key.
        key: &'static str,
        /// What is wrong with its value.
        why: String,
    },
}

impl FeedError {
    /// What to do about it.
    pub fn fix(&self) -> &'static str {
        match self {
            Self::PlainText | Self::Syntax(_) => "send one JSON object a line, in UTF-8",
            Self::Cut => "send whole records; on a serial port, check the cable and the speed",
            Self::TooLong => "end each record with a line break",
            Self::TooIntricate => "send each observation on a line of its own",
            Self::TooMany => "split it into several requests",
            Self::UnknownFormat => {
                r#"send at least {"class":"drone","confidence":0.8}, or a format listed in docs/sensors.md"#
            }
            Self::NotCamera => {
                "send a detector's or Frigate's event here, and other observations to /v1/events"
            }
            Self::Missing(_) | Self::Invalid { .. } => "correct it; docs/sensors.md lists the keys",
        }
    }

    pub(super) fn at(self, line: u64) -> LineError {
        LineError { line, cause: self }
    }

    pub(super) fn invalid(key: &'static str, why: impl ToString) -> Self {
        Self::Invalid { key, why: printable(&why.to_string(), 240) }
    }

    pub(super) fn from_syntax(error: &serde_json::Error) -> Self {
        // Its own count of lines starts at the record, and would contradict ours.
        let message = error.to_string().replace(" at line 1 column", " at column");
        Self::Syntax(message.replace(" at line ", " at its line "))
    }
}
