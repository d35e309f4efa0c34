//! `[tools]` and `[model]`.

use std::path::PathBuf;
use std::time::Duration;

use rooivalk_contracts::chat_completions_path;
use rooivalk_contracts::units::{Size, Span};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::Fault;
use crate::config::{Check, Section};
use crate::sensors::CommandLine;

/// Both tables.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    /// `[tools]`.
    pub tools: ToolSettings,
    /// `[model]`, if it is there.
    pub model: Option<ModelSettings>,
}

/// `[tools]`: ways to gather more evidence.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    /// A command that writes one JPEG or PNG to standard output, such as `"rpicam-still -n -t 1 -o -"`.
    /// It runs with no shell when a drone is first reported and when its risk rises, and the picture
    /// leaves the node as evidence.
    pub still: Option<CommandLine>,
    /// How long a tool may run, retries included. Default: "5s".
    pub timeout: Span,
    /// The largest still. Default: "1 MiB".
    pub max_size: Size,
}

impl Default for ToolSettings {
    fn default() -> Self {
        Self { still: None, timeout: Span(Duration::from_secs(5)), max_size: Size(1 << 20) }
    }
}

impl Section for ToolSettings {
    fn settle(&mut self, check: &mut Check<'_>) {
        self.still.iter_mut().for_each(|command| command.settle(check));
        check_span(check, "timeout", self.timeout);
        if !(1000..=4 << 20).contains(&self.max_size.0) {
            let what = format!("{} is not the size of a still", self.max_size);
            check.fault("max_size", Fault::new(what, "give 1 kB to 4 MiB, with the unit"));
        }
    }
}

/// `[model]`: a local language model that rewords summaries of low and medium risk.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    /// An OpenAI-compatible server, such as `"http://127.0.0.1:8080/v1"`.
    pub url: String,
    /// The model to ask for, if the server has several. Default: "default".
    #[serde(default = "default_name")]
    pub name: String,
    /// How long a packet may wait for it. Default: "1s".
    #[serde(default = "default_deadline")]
    pub deadline: Span,
    /// A file that holds the server's API key.
    pub api_key_file: Option<PathBuf>,
}

fn default_name() -> String {
    "default".to_owned()
}

fn default_deadline() -> Span {
    Span(Duration::from_secs(1))
}

impl ModelSettings {
    pub(super) fn endpoint(&self) -> Option<Url> {
        let mut url =
            Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        url.set_path(&chat_completions_path(url.path()));
        Some(url)
    }
}

impl Section for ModelSettings {
    fn settle(&mut self, check: &mut Check<'_>) {
        if self.endpoint().is_none() {
            let fix = "write it like \"http://127.0.0.1:8080/v1\"";
            check.fault("url", Fault::new("the model's URL is not an http or https URL", fix));
        }
        check_span(check, "deadline", self.deadline);
        self.api_key_file.iter_mut().for_each(|path| check.secret("api_key_file", path));
    }
}

fn check_span(check: &mut Check<'_>, key: &str, span: Span) {
    if !(Duration::from_millis(10)..=Duration::from_secs(60)).contains(&span.0) {
        check.fault(key, Fault::new(format!("{span} is out of range"), "give 10 ms to 1 min"));
    }
}
