//! Reads a chat completion, streamed as server-sent events or sent whole.

use anyhow::{Context, ensure};
use rooivalk_contracts::text::{is_unprintable, printable};
use serde::Deserialize;

/// The most of an answer that goes down a metered link.
const MAX_TEXT_CHARS: usize = 1500;
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// An answer so far.
#[derive(Debug, Default)]
pub struct Reply {
    /// The model, as its server names it.
    pub model: Option<String>,
    /// The server's own counts, or zero if it gave none.
    pub usage: Usage,
    /// Whether the server has said that nothing follows.
    pub done: bool,
    finished: bool,
    body: Vec<u8>,
    next_line: usize,
    chars: usize,
    unsent: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

#[derive(Deserialize)]
struct Completion {
    model: Option<String>,
    choices: Option<Vec<Choice>>,
    usage: Option<Usage>,
    error: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(alias = "message")]
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
}

impl Reply {
    /// Takes the next bytes of the response's body.
    pub fn read(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        ensure!(self.body.len() + bytes.len() <= MAX_RESPONSE_BYTES, "the response is over 1 MiB");
        let start = self.body.len();
        self.body.extend_from_slice(bytes);
        for (offset, _) in bytes.iter().enumerate().filter(|(_, byte)| **byte == b'\n') {
            let line = &self.body[self.next_line..start + offset];
            self.next_line = start + offset + 1;
            match line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) {
                None | Some(b"") => {}
                Some(b"[DONE]") => self.done = true,
                Some(json) => self.apply(parse(json)?)?,
            }
        }
        Ok(())
    }

    /// The whole sentences not yet taken. Each delivery has a large envelope, so words wait.
    pub fn take_sentences(&mut self) -> Option<String> {
        let end = [". ", "! ", "? "].iter().filter_map(|stop| self.unsent.rfind(stop)).max()?;
        Some(self.unsent.drain(..=end).collect())
    }

    /// The rest of the text, once the body has ended. Fails if the answer was cut or empty.
    pub fn end(&mut self) -> anyhow::Result<Option<String>> {
        if self.body.trim_ascii_start().starts_with(b"{") {
            self.apply(parse(&self.body)?)?;
        } else {
            self.read(b"\n")?;
            ensure!(self.done || self.finished, "the answer was cut short");
        }
        ensure!(self.chars > 0, "the answer is empty");
        Ok(Some(self.unsent.trim_end().to_owned()).filter(|rest| !rest.is_empty()))
    }

    fn apply(&mut self, completion: Completion) -> anyhow::Result<()> {
        if let Some(error) = completion.error {
            anyhow::bail!("the server says {}", printable(&error.to_string(), 200));
        }
        if let Some(name) = completion.model {
            self.model = Some(printable(&name, 200));
        }
        if let Some(usage) = completion.usage {
            self.usage = usage;
        }
        let Some(choice) = completion.choices.into_iter().flatten().next() else { return Ok(()) };
        self.finished |= choice.finish_reason.is_some();
        let text = choice.delta.and_then(|delta| delta.content).unwrap_or_default();
        let text = if self.chars == 0 { text.trim_start() } else { &text };
        for c in text.chars().take(MAX_TEXT_CHARS - self.chars) {
            self.unsent.push(if is_unprintable(c) { ' ' } else { c });
            self.chars += 1;
        }
        Ok(())
    }
}

fn parse(json: &[u8]) -> anyhow::Result<Completion> {
    serde_json::from_slice(json).context("the response is not a chat completion")
}

#[cfg(test)]
mod tests {
    use super::*;

    const STREAM: &str = concat!(
        ": ping\r\n\r\n",
        r#"data: {"model":"m","choices":[{"delta":{"content":"One é.\nTw"}}],"usage":null}"#,
        "\r\n\r\n",
        r#"data: {"choices":[{"delta":{"content":"o.\u001b"},"finish_reason":"stop"}]}"#,
        "\n\n",
        r#"data: {"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":3}}"#,
        "\n\ndata: [DONE]\n\n",
    );

    #[test]
    fn a_stream_split_anywhere_gives_sentences_and_the_servers_counts() {
        let (mut reply, mut sentences) = (Reply::default(), Vec::new());
        for byte in STREAM.bytes() {
            reply.read(&[byte]).unwrap();
            sentences.extend(reply.take_sentences());
        }
        sentences.extend(reply.end().unwrap());
        assert_eq!(sentences, ["One é.", " Two."]);
        assert_eq!((reply.usage.prompt_tokens, reply.usage.completion_tokens), (7, 3));
    }

    #[test]
    fn a_server_that_does_not_stream_is_read_too() {
        let mut reply = Reply::default();
        reply.read(br#"{"choices":[{"message":{"content":"Whole."}}]}"#).unwrap();
        assert_eq!(reply.end().unwrap().as_deref(), Some("Whole."));
    }

    #[test]
    fn a_cut_empty_or_endless_response_is_a_failure() {
        let first_event = &STREAM[..STREAM.find("o.").unwrap()];
        for body in [first_event, "data: [DONE]\n", "<html>", &"x".repeat(MAX_RESPONSE_BYTES + 1)] {
            let mut reply = Reply::default();
            assert!(reply.read(body.as_bytes()).and_then(|()| reply.end()).is_err());
        }
    }

    #[test]
    fn a_damaged_stream_never_panics_or_passes_a_control_character() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let mut body = STREAM.as_bytes().to_vec();
            body[rng.usize(..STREAM.len())] = rng.u8(..);
            let mut reply = Reply::default();
            if let Ok(Some(text)) = reply.read(&body).and_then(|()| reply.end()) {
                assert!(!text.contains(is_unprintable));
            }
        }
    }
}
