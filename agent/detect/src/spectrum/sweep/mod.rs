//! Reads the logs of `rtl_power`, `hackrf_sweep` and `soapy_power`, as they arrive.

mod fields;
mod levels;
mod segments;

use fields::{Calendar, Fields, level};
use levels::Levels;
use rooivalk_contracts::Timestamp;
use segments::{Segment, Segments, is_range};

use super::Look;
use crate::resaved::unquote;

/// The longest line or binary record. `rtl_power` reaches it with bins of about 5 Hz.
pub const MAX_ROW_BYTES: usize = 4 << 20;
const MAGIC: &[u8] = b"SDRFF";
const BINARY_HEADER: usize = 64;

/// What is wrong with a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    /// It does not start with a date and a time.
    #[error("it does not start with a date and a time")]
    Time,
    /// It is a row in all but the spelling of its date or time.
    #[error("its date and time are not written like 2026-01-31, 08:00:00")]
    Date,
    /// Its frequencies make no range, or it has no levels.
    #[error("it has no range of frequencies with levels")]
    Range,
    /// It is longer than [`MAX_ROW_BYTES`].
    #[error("it is longer than 4 MiB")]
    TooLong,
}

/// What a row turned out to be.
#[derive(Debug, PartialEq)]
pub enum Row<'a> {
    /// One segment of a sweep. It has no levels if they were not wanted.
    Look(Look<'a>),
    /// It is skipped.
    Bad {
        /// Its line or record, counted from 1.
        number: u64,
        /// Why.
        flaw: Flaw,
    },
}

type Sink<'s> = &'s mut dyn FnMut(Row<'_>);

/// Turns bytes, cut anywhere, into rows.
#[derive(Default)]
pub struct Parser {
    /// Whether levels outside the watched bands are wanted too, as for a picture.
    pub all_bands: bool,
    pending: Vec<u8>,
    /// Whether the rest of a row that is too long is being passed over.
    skipping: bool,
    after_return: bool,
    binary: bool,
    number: u64,
    has_rows: bool,
    calendar: Calendar,
    segments: Segments,
    levels: Levels,
    plain: Vec<u8>,
    levels_db: Vec<f32>,
    /// The time of a block of `frequency power` lines, and its first and last frequency so far.
    block_time: Option<Timestamp>,
    block_hz: Option<(f64, f64)>,
}

/// Whether `head` is the start of a sweep log.
pub fn recognises(head: &[u8]) -> bool {
    let (mut parser, mut found) = (Parser::default(), head.starts_with(MAGIC));
    let mut note =
        |row: Row<'_>| found |= matches!(row, Row::Look(_) | Row::Bad { flaw: Flaw::Date, .. });
    parser.push(head, &mut note);
    parser.finish(&mut note);
    found
}

impl Parser {
    /// Takes rows' times as local to `zone`, as `rtl_power` and `hackrf_sweep` write them.
    pub fn in_zone(zone: jiff::tz::TimeZone) -> Self {
        let mut parser = Self::default();
        parser.calendar.zone = Some(zone);
        parser
    }

    /// Takes the next bytes.
    pub fn push(&mut self, bytes: &[u8], sink: Sink<'_>) {
        let mut pending = std::mem::take(&mut self.pending);
        let searched = pending.len();
        pending.extend_from_slice(bytes);
        self.binary |= self.number == 0 && pending.starts_with(MAGIC);
        let used = if self.binary {
            self.records(&pending, sink)
        } else {
            self.lines(&pending, searched, sink)
        };
        pending.drain(..used);
        if pending.len() > MAX_ROW_BYTES {
            pending.clear();
            if !std::mem::replace(&mut self.skipping, true) {
                sink(Row::Bad { number: self.number + 1, flaw: Flaw::TooLong });
            }
        }
        self.pending = pending;
    }

    /// Takes the end of the log, which may fall anywhere.
    pub fn finish(&mut self, sink: Sink<'_>) {
        let last = std::mem::take(&mut self.pending);
        // What is left of -64.25 may read as a strong -6, so only both decimals prove a level whole.
        let whole = match last.trim_ascii_end() {
            [.., b'.', _, _] | [.., b'"'] => last.len(),
            _ => last.iter().rposition(|byte| b",;\t ".contains(byte)).unwrap_or(0),
        };
        if !self.binary && !self.skipping {
            let _ = self.line(&last[..whole], sink);
        }
        self.end_block(sink);
    }

    /// Whether a date such as 01/02/2024 was taken as day first with nothing to go by.
    pub fn guessed_date(&self) -> bool {
        self.calendar.guessed
    }

    /// The zone in which the rows' times were read, if it is not UTC.
    pub fn guessed_zone(&self) -> Option<&jiff::tz::TimeZone> {
        self.calendar.zone.as_ref().filter(|_| self.calendar.shifted)
    }

    fn lines(&mut self, bytes: &[u8], searched: usize, sink: Sink<'_>) -> usize {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', &bytes[searched..]).map(|end| searched + end)
        {
            let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
            let second_half = self.after_return && line.is_empty() && bytes[end] == b'\n';
            self.after_return = bytes[end] == b'\r';
            self.number += u64::from(!second_half);
            if !second_half && !std::mem::take(&mut self.skipping) {
                match self.line(line, sink) {
                    // Words above the first row are a title or a header.
                    Err(Flaw::Time) if !self.has_rows => {}
                    Err(flaw) => sink(Row::Bad { number: self.number, flaw }),
                    Ok(()) => {}
                }
            }
        }
        start
    }

    fn line(&mut self, line: &[u8], sink: Sink<'_>) -> Result<(), Flaw> {
        if self.row(line, sink).is_ok() {
            return Ok(());
        }
        let line = line.trim_prefix("\u{feff}".as_bytes()).trim_ascii();
        if line.starts_with(b"#") || line.iter().all(|byte| b",;\t \"\0".contains(byte)) {
            self.end_block(sink);
            if let Some(stamp) = line.strip_prefix(b"# Acquisition start: ") {
                let mut words = stamp.split(|&byte| byte == b' ');
                self.block_time = words
                    .next()
                    .zip(words.next())
                    .and_then(|(date, time)| self.calendar.read_utc(date, time));
            }
            return Ok(());
        }
        if self.point(line).is_some() {
            return Ok(());
        }
        let mut plain = std::mem::take(&mut self.plain);
        unquote(line, &mut plain);
        let outcome = self.row(&plain, sink);
        self.plain = plain;
        outcome
    }

    /// `date, time, hz_low, hz_high, hz_step, samples, dB, dB, ...`
    fn row(&mut self, line: &[u8], sink: Sink<'_>) -> Result<(), Flaw> {
        let mut fields = Fields(line);
        let time = self.calendar.take(&mut fields);
        let segment = self.segments.take(&mut fields);
        if segment.is_some_and(|segment| segment.is_soapy) && self.calendar.drop_zone() {
            return self.row(line, sink);
        }
        let has_levels = !fields.0.is_empty() && memchr::memchr(b'"', fields.0).is_none();
        let (time, Segment { low_hz, step_hz, bins, watched, .. }) =
            match (time, segment.filter(|_| has_levels)) {
                (Some(time), Some(segment)) => (time, segment),
                (Some(_), None) => return Err(Flaw::Range),
                (None, Some(segment)) if segment.low_hz >= 1e6 => return Err(Flaw::Date),
                (None, _) => return Err(Flaw::Time),
            };
        self.block_hz = None;
        self.levels_db.clear();
        if self.all_bands || watched {
            while self.levels_db.len() < bins && !fields.0.is_empty() {
                self.levels_db.push(self.levels.take(&mut fields));
            }
        }
        self.emit(time, low_hz, step_hz, sink);
        Ok(())
    }

    /// `frequency power`, one of a block under `# Acquisition start`. `soapy_power` names a bin by its middle.
    fn point(&mut self, line: &[u8]) -> Option<()> {
        self.block_time.filter(|_| self.levels_db.len() < MAX_ROW_BYTES / 4)?;
        let (hertz, power) = line.split_at(line.iter().position(u8::is_ascii_whitespace)?);
        let hertz = fast_float2::parse(hertz).ok()?;
        if self.block_hz.is_none() {
            self.levels_db.clear();
        }
        self.block_hz.get_or_insert((hertz, hertz)).1 = hertz;
        self.levels_db.push(level(Fields(power).number()));
        Some(())
    }

    fn end_block(&mut self, sink: Sink<'_>) {
        if let Some((time, (first_hz, last_hz))) = self.block_time.zip(self.block_hz.take()) {
            let step_hz = (last_hz - first_hz) / (self.levels_db.len() as f64 - 1.0);
            if is_range(first_hz, last_hz, step_hz) {
                self.emit(time, first_hz - step_hz / 2.0, step_hz, sink);
            }
            self.levels_db.clear();
        }
    }

    /// `soapy_power`'s binary records: the magic, a version, seven 8-byte fields, padding, then floats.
    fn records(&mut self, bytes: &[u8], sink: Sink<'_>) -> usize {
        let mut start = 0;
        while let Some(found) = memchr::memmem::find(&bytes[start..], MAGIC) {
            start += found;
            let Some((header, body)) = bytes[start..].split_first_chunk::<BINARY_HEADER>() else {
                break;
            };
            let fields = header[6..].as_chunks().0;
            let [seconds, _, low_hz, high_hz, step_hz] =
                std::array::from_fn(|n| f64::from_le_bytes(fields[n]));
            let size = u64::from_le_bytes(fields[6]);
            let flaw = match size {
                _ if size > (MAX_ROW_BYTES - BINARY_HEADER) as u64 => Some(Flaw::TooLong),
                _ if size == 0 || !is_range(low_hz, high_hz, step_hz) => Some(Flaw::Range),
                _ => None,
            };
            if let Some(flaw) = flaw {
                sink(Row::Bad { number: self.number + 1, flaw });
                start += MAGIC.len();
            } else {
                let Some(body) = body.get(..size as usize) else { break };
                self.levels_db.clear();
                self.levels_db.extend(
                    body.as_chunks().0.iter().map(|&value| level(f32::from_le_bytes(value).into())),
                );
                self.emit(Timestamp::from_seconds(seconds), low_hz - step_hz / 2.0, step_hz, sink);
                start += BINARY_HEADER + body.len();
            }
            self.number += 1;
        }
        start
    }

    fn emit(&mut self, time: Timestamp, low_hz: f64, step_hz: f64, sink: Sink<'_>) {
        self.has_rows = true;
        sink(Row::Look(Look { time, low_hz, step_hz, levels_db: &self.levels_db }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "2024-03-25, 09:15:02, 2400000000, 2403000000, 1000000.00, 20, -64.50, -3.00, -71.25, -71.25\n\
                         2024-03-25, 13:15:03, 2403000000, 2405000000, 1000000.00, 20, -60.00, -61.00\n";

    /// Each row as text, read in pieces of `size`.
    fn read(log: &[u8], size: usize) -> Vec<String> {
        let (mut parser, mut rows) = (Parser::default(), Vec::new());
        let mut note = |row: Row<'_>| {
            rows.push(match row {
                Row::Look(look) => {
                    format!("{} {} {} {:?}", look.time, look.low_hz, look.step_hz, look.levels_db)
                }
                Row::Bad { number, flaw } => format!("{number} {flaw:?}"),
            })
        };
        log.chunks(size).for_each(|piece| parser.push(piece, &mut note));
        parser.finish(&mut note);
        rows
    }

    fn clean() -> Vec<String> {
        read(CLEAN.as_bytes(), 4096)
    }

    #[test]
    fn each_tools_bins_lie_where_it_measured_them() {
        for (levels, placed) in [
            ("-1, -2", "910000000 1000000 [-1.0, -2.0]"),
            ("-1, -2, -2", "909500000 1000000 [-1.0, -2.0]"),
            ("-1, -2, -3, -4, -4", "908500000 1000000 [-1.0, -2.0, -3.0, -4.0]"),
        ] {
            let row =
                format!("2024-03-25, 09:15:02, 910000000, 912000000, 1000000, 20, {levels}\n");
            assert_eq!(read(row.as_bytes(), 4096), [format!("2024-03-25T09:15:02Z {placed}")]);
        }
    }

    #[test]
    fn local_times_run_on_when_the_clocks_go_back() {
        let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let (mut parser, mut times) = (Parser::in_zone(zone), Vec::new());
        for local in ["02:10", "02:50", "02:05", "03:00"] {
            let row = format!("2026-10-25, {local}:00, 900000000, 901000000, 1000000, 20, -1\n");
            parser.push(row.as_bytes(), &mut |row| {
                if let Row::Look(look) = row {
                    times.push(look.time.to_string()[11..16].to_owned());
                }
            });
        }
        assert_eq!(times, ["00:10", "00:50", "01:05", "02:00"]);
    }

    #[test]
    fn soapy_powers_rows_are_in_utc_and_name_the_middle_of_a_bin() {
        let zone = jiff::tz::TimeZone::posix("CET-1").unwrap();
        let row =
            "2024-03-25, 09:15:02, 900000000.0, 902000000.0, 1000000.0, 20, -64.5, -63.21875\n";
        let mut looks = Vec::new();
        Parser::in_zone(zone).push(row.repeat(2).as_bytes(), &mut |row| {
            if let Row::Look(look) = row {
                looks.push(format!("{} {}", look.time, look.low_hz));
            }
        });
        assert_eq!(looks, ["2024-03-25T09:15:02Z 899500000"; 2]);
    }

    #[test]
    fn a_log_reads_the_same_however_it_was_saved() {
        let quoted =
            CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(", ", "\",\""))).collect();
        for log in [
            CLEAN.replace(", ", ",").trim_end().to_owned(),
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
            CLEAN.replace('\n', "\r"),
            format!("My scan\n\ndate,time,hz_low,hz_high,bin_width,num_samples,db\n{CLEAN}"),
            CLEAN
                .replace("2024-03-25", "25/03/2024")
                .replace(".00", "")
                .replace('\n', ",,\r\n,,,,,\r\n"),
            CLEAN
                .replace("2024-03-25", "3/25/24")
                .replace("09:15:02", "9:15:02 AM")
                .replace("13:15:03", "1:15:03 PM"),
            CLEAN
                .replace(", ", ";")
                .replace('.', ",")
                .replace("2024-03-25", "25.03.2024")
                .replace("09:", "9:"),
            CLEAN.replace(", ", "\t"),
            CLEAN.replace("2400000000", "2400000000.0").replace("2403000000", "2.403E+09"),
            quoted,
        ] {
            for size in [1, 7, 4096] {
                assert_eq!(read(log.as_bytes(), size), clean(), "{log}");
            }
            assert!(recognises(log.as_bytes()));
        }
    }

    #[test]
    fn a_level_that_is_no_number_is_missing_and_not_strong() {
        for missing in
            ["nan", "-nan", "-1.#J", "-1.#INF00", "-inf", "inf", "-nan(ind)", "", "#NAME?"]
        {
            let rows = read(CLEAN.replace("-3.00", missing).as_bytes(), 4096);
            assert!(rows[0].ends_with("[-64.5, NaN, -71.25]"), "{missing}: {rows:?}");
        }
    }

    #[test]
    fn a_cut_last_line_never_gives_a_wrong_level_or_a_complaint() {
        for len in CLEAN.find('\n').unwrap()..CLEAN.len() {
            let rows = read(&CLEAN.as_bytes()[..len], 4096);
            assert!(
                rows[1..].iter().all(|row| row.ends_with("[-60.0]") || *row == clean()[1]),
                "{rows:?}"
            );
        }
    }

    #[test]
    fn a_bad_line_is_named_and_the_rest_is_read() {
        let long = "9".repeat(2 * MAX_ROW_BYTES + 99);
        let rows = read(format!("{CLEAN}garbled\r\n{long}\n{CLEAN}").as_bytes(), 1 << 16);
        assert_eq!(rows, [clean(), vec!["3 Time".into(), "4 TooLong".into()], clean()].concat());
    }

    #[test]
    fn segments_that_repeat_in_any_order_keep_their_own_frequencies() {
        let lines: Vec<_> = CLEAN.split_inclusive('\n').collect();
        let order = [0, 1, 0, 0, 1, 1, 0, 1];
        let rows = read(order.map(|n| lines[n]).concat().as_bytes(), 4096);
        assert_eq!(rows, order.map(|n| clean()[n].clone()));
    }

    #[test]
    fn a_date_that_cannot_be_read_is_named_as_the_cause() {
        let log = CLEAN.replace("2024-03-25", "45376");
        assert!(recognises(log.as_bytes()));
        assert_eq!(read(log.as_bytes(), 4096), ["1 Date", "2 Date"]);
    }

    fn soapy_logs() -> [Vec<u8>; 2] {
        let columns = "# soapy_power output\n# Acquisition start: 2024-03-25 09:15:02.000000\n#\n\
                       2400000000.0 -64.5\n2401000000.0 -3.0\n2402000000.0 -71.25\n\n";
        let header = [1_711_358_102.0, 0.0, 2400e6, 2403e6, 1e6].map(f64::to_le_bytes).concat();
        let levels = [-64.5, -3.0, -71.25].map(f32::to_le_bytes).concat();
        [
            columns.into(),
            [MAGIC, &[2], &header, &[0; 8], &12u64.to_le_bytes(), &[0; 2], &levels].concat(),
        ]
    }

    #[test]
    fn soapy_powers_other_two_formats_read_alike() {
        for log in soapy_logs() {
            assert_eq!(read(&log.repeat(2), 3), [clean()[0].clone(), clean()[0].clone()]);
            assert!(recognises(&log));
        }
        assert!(!recognises(b"{\"time\": 1, \"class\": \"x\"}\n1,2,3,4,5,6,7\n"));
    }

    #[test]
    fn damage_never_panics_or_gives_an_impossible_level() {
        let mut rng = fastrand::Rng::with_seed(3);
        let logs = [&soapy_logs()[..], &[CLEAN.into()]].concat();
        for _ in 0..5000 {
            let mut log = rng.choice(&logs).unwrap().repeat(2);
            for _ in 0..3 {
                let at = rng.usize(..log.len());
                log[at] = if rng.bool() { rng.u8(..) } else { *rng.choice(b"-e9,;\"\n").unwrap() };
            }
            assert!(read(&log, rng.usize(1..300)).iter().all(|row| !row.contains("inf")));
        }
    }
}
