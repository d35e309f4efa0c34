//! Takes a feed's bytes to the pipeline: observations, the node's position, and the state of its clock.

use std::fmt::Display;
use std::io::{Read, Write};

use rooivalk_contracts::Position;
use rooivalk_detect::feeds::{
    Clock, ClockCheck, FeedError, GPSD_WATCH, GnssFix, Item, LineError, Reader,
};

use crate::Fault;
use crate::sensors::{Feed, Origin};

/// About 5 m. A receiver at rest wanders by less.
const MOVED_DEG: f64 = 5e-5;
/// A device may log a page or two at boot. More than that, and nothing else, is the wrong feed or speed.
const MAX_PLAIN_LINES: u32 = 200;

pub(super) struct Relay<'a, 'b> {
    reader: Reader,
    sink: Sink<'a, 'b>,
}

struct Sink<'a, 'b> {
    feed: &'a mut Feed<'b>,
    /// `None` for a recording, whose fixes say nothing of today's clock.
    clock_check: Option<ClockCheck>,
    position: Option<Position>,
    greeted: bool,
    understood_any: bool,
    plain_lines: u32,
    first_error: Option<LineError>,
}

impl<'a, 'b> Relay<'a, 'b> {
    pub fn new(clock: Clock, feed: &'a mut Feed<'b>) -> Self {
        let clock_check = matches!(clock, Clock::Live).then(ClockCheck::default);
        let reader = Reader::new(feed.name().clone(), clock);
        let (greeted, understood_any) = (false, false);
        let sink = Sink {
            feed,
            clock_check,
            position: None,
            greeted,
            understood_any,
            plain_lines: 0,
            first_error: None,
        };
        Self { reader, sink }
    }

    /// Reads `origin` to its end.
    pub fn read(&mut self, origin: &Origin) -> Result<(), Fault> {
        let (mut stream, mut buffer) = (self.sink.feed.open(origin)?, vec![0; 16 << 10]);
        let ending = loop {
            match stream.read(&mut buffer) {
                Ok(0) => break Ok(()),
                Ok(len) => self.push(&buffer[..len], origin),
                Err(error) => break Err(stream.fault(&error)),
            }
            if std::mem::take(&mut self.sink.greeted) && matches!(origin, Origin::Tcp(_)) {
                stream.write_all(GPSD_WATCH).map_err(|error| stream.fault(&error))?;
            }
        };
        if !self.sink.feed.is_stopping() {
            self.finish(origin);
        }
        ending
    }

    pub fn push(&mut self, bytes: &[u8], place: &dyn Display) {
        self.reader.push(bytes, self.sink.feed.now(), |item| self.sink.take(item, place));
    }

    pub fn finish(&mut self, place: &dyn Display) {
        self.reader.finish(|item| self.sink.take(item, place));
    }

    /// Fails if there were records and none could be read, as in a file of another kind.
    pub fn understood_any(self) -> Result<(), Fault> {
        let error = self.sink.first_error.filter(|_| !self.sink.understood_any);
        error.map_or(Ok(()), |error| Err(fault(&error).at("nothing in it can be read")))
    }
}

impl Sink<'_, '_> {
    fn take(&mut self, item: Result<Item, LineError>, place: &dyn Display) {
        let item = match item {
            Ok(item) => item,
            Err(error) => return self.refuse(error, place),
        };
        // Noise on a wire must not pass for a healthy sensor, so only what was understood counts.
        self.feed.heard(1);
        self.understood_any = true;
        match item {
            Item::Observation(observation) => self.feed.observe(observation),
            Item::Fix(fix) => self.take_fix(fix),
            Item::GpsdGreeting => self.greeted = true,
            Item::Nothing => {}
        }
    }

    fn refuse(&mut self, error: LineError, place: &dyn Display) {
        if error.cause != FeedError::PlainText {
            self.feed.refuse(fault(&error).at(place));
        } else if !self.understood_any && self.clock_check.is_some() {
            self.plain_lines = self.plain_lines.saturating_add(1);
            if self.plain_lines == MAX_PLAIN_LINES {
                let what =
                    format!("{place} has sent {MAX_PLAIN_LINES} lines, and none is JSON or SBS");
                self.feed.warn(Fault::new(
                    what,
                    "set the program to print JSON; on a serial port, check `baud`",
                ));
            }
        }
        self.first_error.get_or_insert(error);
    }

    fn take_fix(&mut self, fix: GnssFix) {
        let has_moved = |to: &Position| {
            self.position
                .is_none_or(|from| (to.lat() - from.lat()).hypot(to.lon() - from.lon()) > MOVED_DEG)
        };
        if let Some(position) = fix.position.filter(has_moved) {
            self.position = Some(position);
            self.feed.node_position(position);
        }
        let (Some(check), Some(time)) = (&mut self.clock_check, fix.time) else { return };
        let offset_s = self.feed.now().seconds() - time.seconds();
        self.feed.figure("clock_offset_s", (offset_s * 10.0).round() / 10.0);
        if let Some(wrong) = check.compare(offset_s) {
            let way = if offset_s > 0.0 { "ahead of" } else { "behind" };
            let what = format!("the clock is {:.0} s {way} GNSS time", offset_s.abs());
            let fix = "let chrony take its time from gpsd, or check `timedatectl status`";
            self.feed.attention("clock", wrong.then(|| Fault::new(what, fix)));
        }
    }
}

fn fault(error: &LineError) -> Fault {
    Fault::new(error, error.cause.fix())
}
