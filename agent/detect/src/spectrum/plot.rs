//! The waterfall of a whole recording, with labelled boxes.

use std::convert::Infallible;

use embedded_graphics::mono_font::{MonoTextStyleBuilder, ascii::FONT_7X13};
use embedded_graphics::pixelcolor::Gray8;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Line, PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Alignment, Text};
use rooivalk_contracts::Timestamp;

use super::Look;
use super::picture::{encode, palette, range_db, shade};

/// Rows and columns kept. When a recording outgrows them, pairs are merged.
const SIDE: i64 = 1024;
const MOST_LABELS: usize = 3000;
const AREA: Rectangle = Rectangle::new(Point::new(76, 30), Size::new(1024, 1024));
const CANVAS: Size = Size::new(1140, 1100);
const SHADES: usize = 64;
/// The inks follow the shades in the palette.
const INK_COLOURS: [[u8; 3]; 4] = [[0, 0, 0], [235, 235, 235], [70, 255, 110], [110, 190, 255]];
const PAPER: Gray8 = Gray8::new(SHADES as u8);
const TEXT: Gray8 = Gray8::new(SHADES as u8 + 1);
const DRONE: Gray8 = Gray8::new(SHADES as u8 + 2);
const OTHER: Gray8 = Gray8::new(SHADES as u8 + 3);

/// A box on the waterfall.
#[derive(Debug, Clone, PartialEq)]
pub struct Label {
    /// What is written by it.
    pub class: String,
    /// Whether it is drawn as a drone's.
    pub drone: bool,
    /// Its first and last time.
    pub times: (Timestamp, Timestamp),
    /// Its lower and upper edge.
    pub hertz: (f64, f64),
}

/// Takes looks of any number, span and order of frequency, in fixed memory. Each pixel shows
/// the strongest level in it, so that a short burst survives in a long recording.
pub struct Plot {
    /// Row `r`, column `c` is at `r * SIDE + c % SIDE`; column `c` starts at `c * column_hz`.
    levels_db: Vec<f32>,
    start: Option<Timestamp>,
    row_s: f64,
    last_row: i64,
    column_hz: f64,
    extent_hz: (f64, f64),
    labels: Vec<Label>,
}

impl Default for Plot {
    fn default() -> Self {
        Self {
            levels_db: vec![f32::NAN; (SIDE * SIDE) as usize],
            start: None,
            row_s: 1e-6,
            last_row: 0,
            column_hz: 1.0,
            extent_hz: (f64::MAX, 0.0),
            labels: Vec::new(),
        }
    }
}

fn place(row: i64, column: i64) -> usize {
    (row * SIDE + column.rem_euclid(SIDE)) as usize
}

impl Plot {
    /// Draws in one look.
    pub fn add(&mut self, look: &Look<'_>) {
        let seconds = look.time.since(*self.start.get_or_insert(look.time)).as_secs_f64();
        let (low_hz, high_hz) =
            (self.extent_hz.0.min(look.low_hz), self.extent_hz.1.max(look.high_hz()));
        let (mut rows, mut columns) = (1, 1);
        while seconds / (self.row_s * rows as f64) >= SIDE as f64 {
            rows *= 2;
        }
        while (high_hz - low_hz) / (self.column_hz * columns as f64) >= (SIDE - 2) as f64 {
            columns *= 2;
        }
        if rows * columns > 1 {
            self.merge(rows, columns);
        }
        self.extent_hz = (low_hz, high_hz);
        let row = (seconds / self.row_s) as i64;
        self.last_row = self.last_row.max(row);
        let (first, step) = (look.low_hz / self.column_hz, look.step_hz / self.column_hz);
        for (bin, &level) in look.levels_db.iter().enumerate() {
            let from = (first + bin as f64 * step) as i64;
            for column in from..((first + (bin + 1) as f64 * step) as i64).max(from + 1) {
                let pixel = &mut self.levels_db[place(row, column)];
                *pixel = pixel.max(level);
            }
        }
    }

    /// Draws a box. Past a few thousand of drones', or of others', the boxes so far are thinned out.
    pub fn label(&mut self, label: Label) {
        if self.labels.len() >= 2 * MOST_LABELS {
            let drones = self.labels.iter().filter(|label| label.drone).count() > MOST_LABELS;
            let mut keep = false;
            self.labels.retain(|label| {
                keep ^= label.drone == drones;
                keep || label.drone != drones
            });
        }
        self.labels.push(label);
    }

    /// Like [`Self::label`], but a recent box of that class which it overlaps grows to take it in.
    pub fn extend_label(&mut self, label: Label) {
        let overlaps = |old: &&mut Label| {
            let shares_band = old.hertz.0 < label.hertz.1 && label.hertz.0 < old.hertz.1;
            old.class == label.class && old.times.1 >= label.times.0 && shares_band
        };
        match self.labels.iter_mut().rev().find(overlaps) {
            Some(old) => {
                old.times.1 = label.times.1;
                old.hertz = (old.hertz.0.min(label.hertz.0), old.hertz.1.max(label.hertz.1));
            }
            None => self.label(label),
        }
    }

    fn merge(&mut self, rows: i64, columns: i64) {
        let old = std::mem::replace(&mut self.levels_db, vec![f32::NAN; (SIDE * SIDE) as usize]);
        for row in 0..=self.last_row {
            for column in (self.extent_hz.0 / self.column_hz) as i64
                ..=(self.extent_hz.1 / self.column_hz) as i64
            {
                let pixel = &mut self.levels_db[place(row / rows, column.div_euclid(columns))];
                *pixel = pixel.max(old[place(row, column)]);
            }
        }
        self.row_s *= rows as f64;
        self.last_row /= rows;
        self.column_hz *= columns as f64;
    }

    fn seconds(&self) -> f64 {
        (self.last_row + 1) as f64 * self.row_s
    }

    fn point(&self, hertz: f64, seconds: f64) -> Point {
        let across = (hertz - self.extent_hz.0) / (self.extent_hz.1 - self.extent_hz.0);
        let [x, y] =
            [across, seconds / self.seconds()].map(|share| (share.clamp(0.0, 1.0) * 1023.0) as i32);
        AREA.top_left + Point::new(x, y)
    }

    /// The picture, or `None` if there was no look.
    pub fn png(mut self, title: &str) -> Option<Vec<u8>> {
        let start = self.start?;
        // Looks may be further apart than rows are. Each lasts until the next of its frequency.
        for at in SIDE as usize..place(self.last_row + 1, 0) {
            if self.levels_db[at].is_nan() {
                self.levels_db[at] = self.levels_db[at - SIDE as usize];
            }
        }
        let range = range_db(&self.levels_db);
        let mut canvas = Canvas(vec![PAPER.luma(); (CANVAS.width * CANVAS.height) as usize]);
        let Ok(()) = canvas.draw_iter(AREA.points().map(|point| {
            let Point { x, y } = point - AREA.top_left;
            let hertz = self.extent_hz.0
                + (f64::from(x) + 0.5) / 1024.0 * (self.extent_hz.1 - self.extent_hz.0);
            let at =
                place(i64::from(y) * (self.last_row + 1) / 1024, (hertz / self.column_hz) as i64);
            Pixel(point, Gray8::new(shade(self.levels_db[at], range, SHADES)))
        }));
        let heading = format!("{title}: {:.0} dB from dark to bright", range.1 - range.0);
        canvas.write(&heading, Point::new(AREA.top_left.x, 18), TEXT, Alignment::Left);
        self.draw_axes(&mut canvas);
        self.draw_labels(&mut canvas, start);
        encode(&canvas.0, CANVAS.width as usize, [palette(SHADES), INK_COLOURS.concat()].concat())
    }

    fn draw_axes(&self, canvas: &mut Canvas) {
        let style = PrimitiveStyle::with_stroke(TEXT, 1);
        for (megahertz, text) in ticks(self.extent_hz.0 / 1e6, self.extent_hz.1 / 1e6) {
            let foot = self.point(megahertz * 1e6, self.seconds());
            let Ok(()) = Line::new(foot, foot + Point::new(0, 6)).into_styled(style).draw(canvas);
            canvas.write(&text, foot + Point::new(0, 19), TEXT, Alignment::Center);
        }
        canvas.write("MHz", Point::new(AREA.center().x, 1092), TEXT, Alignment::Center);
        let (scale, unit) = if self.seconds() < 1.0 { (1e3, "ms") } else { (1.0, "s") };
        for (time, text) in ticks(0.0, self.seconds() * scale) {
            let side = self.point(self.extent_hz.0, time / scale);
            let Ok(()) = Line::new(side, side - Point::new(6, 0)).into_styled(style).draw(canvas);
            canvas.write(
                &format!("{text} {unit}"),
                side + Point::new(-9, 4),
                TEXT,
                Alignment::Right,
            );
        }
    }

    fn draw_labels(&self, canvas: &mut Canvas, start: Timestamp) {
        let outline = |label: &Label| {
            let corner =
                |hertz, time: Timestamp| self.point(hertz, time.since(start).as_secs_f64());
            let (first, last) =
                (corner(label.hertz.0, label.times.0), corner(label.hertz.1, label.times.1));
            Rectangle::with_corners(first, last).offset(2)
        };
        let ink = |label: &Label| if label.drone { DRONE } else { OTHER };
        let (drones, others): (Vec<_>, Vec<_>) = self.labels.iter().partition(|label| label.drone);
        for label in others.iter().chain(&drones) {
            let Ok(()) =
                outline(label).into_styled(PrimitiveStyle::with_stroke(ink(label), 1)).draw(canvas);
        }
        // A name never covers another, and keeps well away from its like.
        let mut named: Vec<(&str, Rectangle)> = Vec::new();
        for label in drones.iter().chain(&others) {
            let size = Size::new(7 * label.class.len() as u32, 13);
            let furthest =
                Point::new(CANVAS.width as i32 - size.width as i32, CANVAS.height as i32);
            let corner = (outline(label).top_left - Point::new(0, 13)).component_min(furthest);
            let name = Rectangle::new(corner.component_max(AREA.top_left), size);
            let crowds = |(class, other): &(&str, Rectangle)| {
                !other
                    .offset(if *class == label.class { 90 } else { 1 })
                    .intersection(&name)
                    .is_zero_sized()
            };
            if !named.iter().any(crowds) {
                canvas.write(
                    &label.class,
                    name.top_left + Point::new(0, 10),
                    ink(label),
                    Alignment::Left,
                );
                named.push((&label.class, name));
            }
        }
    }
}

/// Up to a dozen round values from `low` to `high`, each with its text.
fn ticks(low: f64, high: f64) -> impl Iterator<Item = (f64, String)> {
    let rough = (high - low) / 12.0;
    let decade = 10f64.powf(rough.log10().floor());
    let step = decade * [1.0, 2.0, 5.0].into_iter().find(|n| n * decade >= rough).unwrap_or(10.0);
    let decimals = (-step.log10()).ceil().max(0.0) as usize;
    let values = (0..13).map(move |n| ((low / step).ceil() + f64::from(n)) * step);
    values
        .take_while(move |value| *value <= high)
        .map(move |value| (value, format!("{value:.decimals$}")))
}

/// Pixels whose "grey" is an index into the palette.
struct Canvas(Vec<u8>);

impl Canvas {
    fn write(&mut self, text: &str, at: Point, ink: Gray8, alignment: Alignment) {
        let style =
            MonoTextStyleBuilder::new().font(&FONT_7X13).text_color(ink).background_color(PAPER);
        let Ok(_) = Text::with_alignment(text, at, style.build(), alignment).draw(self);
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        CANVAS
    }
}

impl DrawTarget for Canvas {
    type Color = Gray8;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Gray8>>>(
        &mut self,
        pixels: I,
    ) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(point, ink) in pixels.into_iter().filter(|pixel| bounds.contains(pixel.0)) {
            self.0[(point.y * CANVAS.width as i32 + point.x) as usize] = ink.luma();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::picture::tests::decode;
    use super::*;

    #[test]
    fn a_short_burst_in_a_long_recording_is_drawn_inside_its_box() {
        let mut plot = Plot::default();
        let time = |n: i64| Timestamp::from_micros(n * 1000);
        for n in 0..8000 {
            let levels_db = [-90.0, if n == 6000 { -20.0 } else { -90.0 }];
            for low_hz in [2400e6, 2410e6] {
                plot.add(&Look { time: time(n), low_hz, step_hz: 5e6, levels_db: &levels_db });
            }
        }
        let times = (time(5990), time(6010));
        plot.label(Label { class: "burst".into(), drone: true, times, hertz: (2415e6, 2420e6) });
        let (width, pixels) = decode(&plot.png("test").unwrap());
        let column = |x: usize| pixels.iter().skip(76 + x).step_by(width).skip(30).take(1024);
        let drawn: Vec<_> = column(900).enumerate().filter(|(_, ink)| **ink > 0).collect();
        assert!(drawn.iter().all(|(y, _)| y.abs_diff(768) < 6), "{drawn:?}");
        assert_eq!(
            drawn.iter().map(|(_, ink)| **ink).take(2).collect::<Vec<_>>(),
            [DRONE.luma(), 63]
        );
        assert!(column(100).all(|ink| *ink == 0));
    }
}
