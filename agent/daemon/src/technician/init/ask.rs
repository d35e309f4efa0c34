//! Questions on standard error, answers on standard input.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::Fault;
use crate::cli::output::Exit;

const LONGEST_ANSWER: u64 = 4096;
const TRIES: usize = 5;

/// Asks, or takes each default if no one is there to answer.
pub(super) struct Interview {
    pub(super) is_attended: bool,
}

impl Interview {
    /// The next answer. `None` once the input has ended.
    fn line(&mut self, prompt: &str) -> Option<String> {
        if !self.is_attended {
            return None;
        }
        let _ = write!(io::stderr(), "{}: ", rooivalk_contracts::text::printable(prompt, 300));
        let mut line = Vec::new();
        let read = io::stdin().lock().take(LONGEST_ANSWER).read_until(b'\n', &mut line);
        self.is_attended = read.is_ok_and(|count| (1..LONGEST_ANSWER as usize).contains(&count));
        if !self.is_attended || !io::stdin().is_terminal() {
            let _ = writeln!(io::stderr());
        }
        let line = String::from_utf8_lossy(&line);
        self.is_attended.then(|| line.trim_end_matches(['\r', '\n']).to_owned())
    }

    /// Asks until `read` takes the answer. `flag` gives the same without a question.
    pub(super) fn ask<T>(
        &mut self,
        question: &str,
        flag: &str,
        default: Option<&str>,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Exit> {
        let prompt = match default {
            Some(default) if !default.is_empty() => format!("{question} [{default}]"),
            _ => question.to_owned(),
        };
        for _ in 0..TRIES {
            let line = self.line(&prompt).unwrap_or_default();
            let answer = Some(line.trim()).filter(|answer| !answer.is_empty()).or(default);
            match read(answer.unwrap_or_default()) {
                Ok(value) => return Ok(value),
                Err(why) if self.is_attended => drop(writeln!(io::stderr(), "  {why}")),
                Err(_) => break,
            }
        }
        let what = format!("nothing was written, as this has no usable answer: {question}");
        Err(Exit::Usage(Fault::new(what, format!("answer it at a terminal, or give {flag}"))))
    }

    pub(super) fn confirm(&mut self, question: &str, default: bool) -> bool {
        let prompt = format!("{question} {}", if default { "[Y/n]" } else { "[y/N]" });
        for _ in 0..TRIES {
            match self.line(&prompt).unwrap_or_default().trim().to_lowercase().as_str() {
                "" => return default,
                "y" | "yes" => return true,
                "n" | "no" => return false,
                _ => drop(writeln!(io::stderr(), "  answer y or n")),
            }
        }
        false
    }

    /// An answer that is not shown as it is typed.
    pub(super) fn secret(&mut self, question: &str) -> Option<String> {
        let usual = tcgetattr(io::stdin()).ok();
        if let Some(mut quiet) = usual.clone() {
            quiet.local_modes = quiet.local_modes.difference(LocalModes::ECHO) | LocalModes::ECHONL;
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, &quiet);
        }
        let answer = self.line(question);
        usual.map(|usual| tcsetattr(io::stdin(), OptionalActions::Now, &usual));
        answer.filter(|answer| !answer.is_empty())
    }
}
