//! Prints results as a table, JSON lines or CSV. Text from outside stays text in each.

use std::io::{self, BufWriter, Write};

use rooivalk_contracts::text::{is_unprintable, printable, spreadsheet_safe};
use serde::Serialize;
use serde_json::Value;

use super::spool::Spool;

/// JSON in which even the controls that JSON allows are escaped, since it may reach a terminal.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().fold(true, |plain, byte| plain & (byte < 0x7f)) {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| match is_unprintable(c) {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        })
    }
}

pub fn write_json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalSafe))?;
    out.write_all(b"\n")
}

/// `value` on one line, for a log or a table.
pub fn json(value: &impl Serialize) -> String {
    let mut line = Vec::new();
    // Writing to a vector cannot fail.
    let _ = write_json_line(&mut line, value);
    String::from_utf8_lossy(line.trim_ascii_end()).into_owned()
}

/// So many rows set a table's widths. The rest are printed as they come.
const ROWS_MEASURED: usize = 1000;

/// How to print rows.
#[derive(Debug, Clone, Copy, clap::Args)]
pub struct Style {
    /// How to print
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    /// One object a line
    #[value(alias = "jsonl")]
    Json,
    Csv,
}

/// Rows on their way to standard output.
pub struct Sheet {
    /// A JSON pointer for each column, whose last word is its heading.
    columns: Vec<&'static str>,
    form: Form,
}

enum Form {
    Table { out: Out, widths: Vec<usize>, unmeasured: Option<Vec<Vec<String>>> },
    Json(Out),
    Csv(Box<csv::Writer<Out>>),
}

type Out = BufWriter<Spool>;

impl Style {
    /// A table shows the `brief` columns, CSV adds `more`, and JSON has everything.
    pub fn sheet(self, brief: &[&'static str], more: &[&'static str]) -> io::Result<Sheet> {
        let out = BufWriter::with_capacity(64 << 10, Spool::new()?);
        let form = match if self.json { Format::Json } else { self.format } {
            Format::Table => {
                Form::Table { out, widths: vec![0; brief.len()], unmeasured: Some(Vec::new()) }
            }
            Format::Json => Form::Json(out),
            Format::Csv => Form::Csv(csv::Writer::from_writer(out).into()),
        };
        let columns =
            if matches!(form, Form::Csv(_)) { [brief, more].concat() } else { brief.to_vec() };
        let mut sheet = Sheet { columns: columns.clone(), form };
        sheet.put(columns.iter().filter_map(|path| path.rsplit('/').next()).map(String::from))?;
        Ok(sheet)
    }
}

impl Sheet {
    pub fn row(&mut self, row: &impl Serialize) -> io::Result<()> {
        if let Form::Json(out) = &mut self.form {
            return write_json_line(out, row);
        }
        let row = serde_json::to_value(row)?;
        let is_csv = matches!(self.form, Form::Csv(_));
        let cells =
            self.columns.iter().map(|path| match row.pointer(path).unwrap_or(&Value::Null) {
                Value::Number(number) => number.to_string(),
                other if is_csv => spreadsheet_safe(&cell(other)).into_owned(),
                Value::Null => "-".into(),
                other => printable(&cell(other), 5000),
            });
        self.put(cells.collect::<Vec<_>>().into_iter())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.end_measuring()?;
        let out = match self.form {
            Form::Table { out, .. } | Form::Json(out) => out,
            Form::Csv(out) => out.into_inner().map_err(csv::IntoInnerError::into_error)?,
        };
        out.into_inner()?.finish()
    }

    fn put(&mut self, cells: impl Iterator<Item = String>) -> io::Result<()> {
        match &mut self.form {
            Form::Json(_) => Ok(()),
            Form::Csv(out) => out.write_record(cells).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            }),
            Form::Table { out, widths, unmeasured: None } => write_padded(out, widths, cells),
            Form::Table { widths, unmeasured: Some(rows), .. } => {
                let cells: Vec<_> = cells.collect();
                for (width, cell) in widths.iter_mut().zip(&cells) {
                    *width = cell.chars().count().max(*width);
                }
                rows.push(cells);
                if rows.len() > ROWS_MEASURED { self.end_measuring() } else { Ok(()) }
            }
        }
    }

    fn end_measuring(&mut self) -> io::Result<()> {
        let Form::Table { out, widths, unmeasured } = &mut self.form else { return Ok(()) };
        let mut rows = unmeasured.take().into_iter().flatten();
        rows.try_for_each(|cells| write_padded(out, widths, cells.into_iter()))
    }
}

fn write_padded(
    out: &mut Out,
    widths: &[usize],
    cells: impl Iterator<Item = String>,
) -> io::Result<()> {
    let padded: Vec<_> = cells.zip(widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
    writeln!(out, "{}", padded.join("  ").trim_end())
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            items.iter().map(cell).collect::<Vec<_>>().join(" ")
        }
        other => other.to_string(),
    }
}
