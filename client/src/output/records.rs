//! Rows of typed cells, written one at a time as a table for people, or as CSV or JSON for programs.

use std::{
    env,
    io::{self, IsTerminal},
};

use jiff::Timestamp;
use qorum_common::duration::Seconds;

use super::{
    Output, json,
    scaled::{Rounding, Scaled},
    table::Excess,
    visible,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table,
    Csv,
    Json,
}

/// None is a value that is not known.
pub enum Cell {
    Text(String),
    /// Text that a terminal shows in colour.
    Warning(String),
    /// Seconds since 1970.
    Moment(Option<i64>),
    Integer(Option<i64>),
    Decimal(Option<f64>),
    Percent(Option<f64>),
    Bytes(Option<u64>),
    Duration(Option<u64>),
}

pub struct Column<T> {
    /// In CSV and JSON. If it is empty, they leave the column out.
    pub name: &'static str,
    /// In the table. If it is empty, the table leaves the column out.
    pub title: &'static str,
    pub width: Width,
    pub cell: fn(&T) -> Cell,
}

#[derive(Clone, Copy)]
pub enum Width {
    Left(usize, Excess),
    Right(usize),
}

pub struct Records<T: 'static> {
    format: Format,
    columns: Vec<&'static Column<T>>,
    has_colour: bool,
    pub is_empty: bool,
}

impl<T> Records<T> {
    pub fn new(format: Format, columns: &'static [Column<T>]) -> Self {
        let label = |column: &Column<T>| if format == Format::Table { column.title } else { column.name };
        let has_colour = io::stdout().is_terminal()
            && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && env::var_os("TERM").is_some_and(|name| name != "dumb");
        let columns = columns.iter().filter(|column| !label(column).is_empty()).collect();
        Self { format, columns, has_colour, is_empty: true }
    }

    pub fn write(&mut self, out: &mut Output, record: &T) {
        let is_first = std::mem::take(&mut self.is_empty);
        if is_first {
            self.begin(out);
        }
        let cells = self.columns.iter().map(|column| (column, (column.cell)(record)));
        match self.format {
            Format::Table => {
                for (column, cell) in cells {
                    let start = out.buffer.len();
                    column.width.fill(out, &cell.for_people());
                    if self.has_colour && matches!(&cell, Cell::Warning(text) if !text.is_empty()) {
                        out.buffer.splice(start..start, *b"\x1b[33m");
                        out.push("\x1b[0m");
                    }
                }
                out.end_row();
            }
            Format::Csv => csv_line(out, cells.map(|(_, cell)| cell.for_spreadsheets())),
            Format::Json => {
                out.push(if is_first { "\n" } else { ",\n" });
                for (position, (column, cell)) in cells.enumerate() {
                    out.push(format!("{}\"{}\":", if position == 0 { '{' } else { ',' }, column.name));
                    match cell.plain() {
                        Plain::Text(text) => json::string(out, text.as_bytes()),
                        Plain::Number(number) => out.push(number),
                        Plain::Missing => out.push("null"),
                    }
                }
                out.push("}");
            }
        }
    }

    /// With no rows, programs still get a header or an empty list.
    pub fn finish(&self, out: &mut Output) {
        if self.is_empty && self.format != Format::Table {
            self.begin(out);
        }
        if self.format == Format::Json {
            out.line(if self.is_empty { "]" } else { "\n]" });
        }
    }

    fn begin(&self, out: &mut Output) {
        match self.format {
            Format::Table => {
                self.columns.iter().for_each(|column| column.width.fill(out, column.title));
                out.end_row();
            }
            Format::Csv => csv_line(out, self.columns.iter().map(|column| column.name)),
            Format::Json => out.push("["),
        }
    }
}

impl Width {
    fn fill(self, out: &mut Output, text: &str) {
        match self {
            Self::Left(width, excess) => out.left(text, width, excess),
            Self::Right(width) => out.right(text, width, Excess::Kept),
        }
    }
}

fn csv_line(out: &mut Output, fields: impl Iterator<Item = impl AsRef<[u8]>>) {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(512).from_writer(&mut out.buffer);
    writer.write_record(fields).expect("a Vec has room");
}

/// A cell in base units.
enum Plain {
    Text(String),
    Number(String),
    Missing,
}

impl Cell {
    fn plain(self) -> Plain {
        let plain = match self {
            Self::Text(text) | Self::Warning(text) => Some(Plain::Text(text)),
            Self::Moment(seconds) => seconds
                .and_then(|seconds| Timestamp::from_second(seconds).ok())
                .map(|time| Plain::Text(time.to_string())),
            Self::Integer(number) => number.map(|number| Plain::Number(number.to_string())),
            Self::Bytes(amount) | Self::Duration(amount) => {
                amount.map(|amount| Plain::Number(amount.to_string()))
            }
            Self::Decimal(number) | Self::Percent(number) => {
                number.filter(|number| number.is_finite()).map(|number| Plain::Number(format!("{number:.2}")))
            }
        };
        plain.unwrap_or(Plain::Missing)
    }

    fn for_people(&self) -> String {
        let text = match self {
            Self::Text(text) | Self::Warning(text) => return text.clone(),
            Self::Moment(number) | Self::Integer(number) => number.map(|number| number.to_string()),
            Self::Decimal(number) => number.map(|number| format!("{number:.1}")),
            Self::Percent(number) => number.map(|number| format!("{number:.0}%")),
            Self::Bytes(bytes) => {
                bytes.map(|amount| Scaled { amount, prefix: 0 }.within(9999, Rounding::Nearest).to_string())
            }
            Self::Duration(seconds) => seconds.map(|seconds| Seconds(seconds).to_string()),
        };
        text.unwrap_or_else(|| "--".into())
    }

    fn for_spreadsheets(self) -> Vec<u8> {
        match self.plain() {
            Plain::Text(text) => visible(qorum_common::spreadsheet::as_text(&text).as_bytes()).into_owned(),
            Plain::Number(number) => number.into(),
            Plain::Missing => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const COLUMNS: &[Column<(&str, Option<i64>)>] = &[
        Column {
            name: "name",
            title: "Name",
            width: Width::Left(9, Excess::Kept),
            cell: |row| Cell::Text(row.0.into()),
        },
        Column { name: "status", title: "Exit", width: Width::Right(4), cell: |row| Cell::Integer(row.1) },
    ];
    const ROWS: [(&str, Option<i64>); 3] = [("=1+1", Some(-29)), ("a,\"b\"", None), ("\t@\x1b[2J", Some(0))];

    fn written(format: Format, rows: &[(&'static str, Option<i64>)]) -> String {
        let (mut out, mut records) = (Output::default(), Records::new(format, COLUMNS));
        rows.iter().for_each(|row| records.write(&mut out, row));
        records.finish(&mut out);
        out.text().to_owned()
    }

    #[test]
    fn csv_keeps_text_as_text_and_negative_numbers_as_numbers() {
        assert_eq!(written(Format::Csv, &ROWS), "name,status\n'=1+1,-29\n\"a,\"\"b\"\"\",\n'^I@^[[2J,0\n");
        assert_eq!(written(Format::Csv, &[]), "name,status\n");
    }

    #[test]
    fn json_is_valid_with_any_number_of_rows() {
        for count in 0..=ROWS.len() {
            let read: Vec<Value> = serde_json::from_str(&written(Format::Json, &ROWS[..count])).unwrap();
            let expected = ROWS[..count].iter().map(|(name, status)| json!({"name": name, "status": status}));
            assert_eq!(read, expected.collect::<Vec<_>>());
        }
    }

    #[test]
    fn the_table_spells_out_control_bytes() {
        assert_eq!(written(Format::Table, &ROWS[1..]), "Name      Exit\na,\"b\"       --\n^I@^[[2J     0\n");
    }
}
