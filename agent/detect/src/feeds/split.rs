//! Cuts a stream into records: single lines, or JSON documents that are spread over several.

use super::FeedError;

/// The longest line or document. An `aircraft.json` with 1,000 aircraft fits.
pub const MAX_RECORD_LEN: usize = 1 << 20;

pub(super) struct Record<'a> {
    /// Where it starts, from 1.
    pub line: u64,
    pub text: Result<&'a str, FeedError>,
}

type Each<'a> = dyn FnMut(Record<'_>) + 'a;

#[derive(Debug, Default)]
pub(super) struct Splitter {
    line: Vec<u8>,
    /// Whether the rest of this line is being thrown away.
    overlong: bool,
    lines_ended: u64,
    after_return: bool,
    document: Option<Document>,
}

/// JSON whose brackets are not closed yet.
#[derive(Debug)]
struct Document {
    first_line: u64,
    text: String,
    depth: i64,
}

impl Splitter {
    pub fn push(&mut self, mut bytes: &[u8], each: &mut Each<'_>) {
        while let Some(at) = memchr::memchr2(b'\n', b'\r', bytes) {
            let ends_crlf = at == 0 && self.after_return && bytes[at] == b'\n';
            if !ends_crlf {
                self.extend(&bytes[..at], each);
                self.end_line(each);
            }
            self.after_return = bytes[at] == b'\r';
            bytes = &bytes[at + 1..];
        }
        self.after_return &= bytes.is_empty();
        self.extend(bytes, each);
    }

    pub fn finish(&mut self, each: &mut Each<'_>) {
        self.end_line(each);
        self.abandon_document(FeedError::Cut, each);
        *self = Self::default();
    }

    fn extend(&mut self, bytes: &[u8], each: &mut Each<'_>) {
        if self.line.len() + bytes.len() > MAX_RECORD_LEN && !self.overlong {
            (self.line, self.overlong) = (Vec::new(), true);
            each(Record { line: self.lines_ended + 1, text: Err(FeedError::TooLong) });
        }
        if !self.overlong {
            self.line.extend_from_slice(bytes);
        }
    }

    fn end_line(&mut self, each: &mut Each<'_>) {
        self.lines_ended += 1;
        let mut bytes = std::mem::take(&mut self.line);
        self.take_line(trim(&String::from_utf8_lossy(&bytes)), each);
        bytes.clear();
        (self.line, self.overlong) = (bytes, false);
    }

    fn take_line(&mut self, text: &str, each: &mut Each<'_>) {
        let line = self.lines_ended;
        if let Some(document) = &self.document {
            // A value can start only after one of these, so anything else was a record that got cut.
            let awaits_value = || document.text.trim_end().ends_with(['[', ',', ':']);
            if document.text.len() + text.len() > MAX_RECORD_LEN {
                self.abandon_document(FeedError::TooLong, each);
            } else if opens_json(text) && !awaits_value() {
                self.abandon_document(FeedError::Cut, each);
            }
        }
        if let Some(document) = &mut self.document {
            document.text.push('\n');
            document.text.push_str(text);
            match depth_change(text) {
                Some(change) => document.depth += change,
                None => self.abandon_document(FeedError::Cut, each),
            }
            if let Some(closed) = self.document.take_if(|document| document.depth <= 0) {
                each(Record { line: closed.first_line, text: Ok(&closed.text) });
            }
        } else if !text.is_empty() {
            match if opens_json(text) { depth_change(text) } else { Some(0) } {
                Some(..=0) => each(Record { line, text: Ok(text) }),
                Some(depth) => {
                    self.document = Some(Document { first_line: line, text: text.into(), depth })
                }
                None => each(Record { line, text: Err(FeedError::Cut) }),
            }
        }
    }

    /// Reports the open document, and then rescues the whole records that it took for its own lines.
    fn abandon_document(&mut self, cause: FeedError, each: &mut Each<'_>) {
        let Some(document) = self.document.take() else { return };
        each(Record { line: document.first_line, text: Err(cause) });
        for (line, text) in (document.first_line..).zip(document.text.lines()).skip(1) {
            if opens_json(text) && text.ends_with(['}', ']']) && depth_change(text) == Some(0) {
                each(Record { line, text: Ok(text) });
            }
        }
    }
}

/// Without spaces, a byte order mark, or the zeros that a power cut leaves in a log.
pub(super) fn trim(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\0'))
}

/// Whether `line` starts an object or a list of them, and not a log line such as `[HOME] Stats`.
pub(super) fn opens_json(line: &str) -> bool {
    match line.strip_prefix('[').map(str::trim_start) {
        Some(inside) => matches!(inside, "" | "]") || inside.starts_with('{'),
        None => line.starts_with('{'),
    }
}

/// Brackets opened less brackets closed. `None` if the line ends inside a string, which JSON forbids.
fn depth_change(line: &str) -> Option<i64> {
    let (mut depth, mut in_string, mut escaped) = (0, false, false);
    for byte in line.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth -= 1,
            _ => {}
        }
    }
    (!in_string).then_some(depth)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records(text: &str, piece_len: usize) -> Vec<(u64, Result<String, FeedError>)> {
        let (mut splitter, mut records) = (Splitter::default(), Vec::new());
        let mut each =
            |record: Record<'_>| records.push((record.line, record.text.map(String::from)));
        text.as_bytes().chunks(piece_len).for_each(|piece| splitter.push(piece, &mut each));
        splitter.finish(&mut each);
        records
    }

    #[test]
    fn line_ends_and_the_size_of_reads_change_nothing() {
        let text = "\u{feff}{\"a\":[\n{\"b\":\"}\\\"\"},\n{}\n]}\n\n[LOG] up\n{}";
        let expected = [(1, "{\"a\":[\n{\"b\":\"}\\\"\"},\n{}\n]}"), (6, "[LOG] up"), (7, "{}")];
        for (ending, piece_len) in [("\n", 100), ("\r\n", 1), ("\r\n", 100), ("\r", 3)] {
            let found = records(&text.replace('\n', ending), piece_len);
            assert_eq!(found, expected.map(|(line, text)| (line, Ok(text.to_owned()))));
        }
    }

    #[test]
    fn a_record_cut_anywhere_costs_no_other() {
        let whole = r#"{"a":[1,{"b":"c"}],"d":2}"#;
        for len in 1..whole.len() {
            let found = records(&format!("{}\n{whole}\n{whole}\n", &whole[..len]), 7);
            assert_eq!(
                found,
                [(1, Err(FeedError::Cut)), (2, Ok(whole.into())), (3, Ok(whole.into()))]
            );
        }
    }

    #[test]
    fn a_record_over_the_limit_is_refused_once_and_the_next_is_read() {
        let line = "x".repeat(3 * MAX_RECORD_LEN);
        assert_eq!(
            records(&format!("{line}\n{{}}"), 4096),
            [(1, Err(FeedError::TooLong)), (2, Ok("{}".into()))]
        );
        let document = format!("[\n{}", format!("{},\n", "1".repeat(1000)).repeat(1100));
        assert_eq!(records(&document, 4096)[0], (1, Err(FeedError::TooLong)));
    }
}
