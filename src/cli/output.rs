//! What commands print: tables for people, JSON for scripts. Results go to standard output, progress to standard error.

use std::{
    fmt::{self, Display},
    io::{self, Write},
};

use serde::Serialize;

/// `println!`, but a closed pipe or a full disk is an error of the calling function and not a panic.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout(), $($format)*)?
    }};
}
pub(super) use say;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints a command's result in the form that was asked for.
    pub fn show(self, result: &impl Serialize, text: impl Display) -> io::Result<()> {
        match self {
            Self::Text => writeln!(io::stdout(), "{text}"),
            Self::Json => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(result)?),
        }
    }
}

/// Text from outside with its control characters spelt out, so that it cannot steer the terminal or break a row.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: impl TryInto<u64>) -> String {
    indicatif::HumanCount(number.try_into().unwrap_or(0)).to_string()
}

/// Columns as wide as their widest cell. A heading that starts with `>` marks a column of numbers.
pub struct Table<const N: usize> {
    right: [bool; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let first = headings.map(|heading| heading.trim_start_matches('>').to_owned());
        let rows = [first].into_iter().chain(rows).map(|row| row.map(|cell| plain(&cell))).collect();
        Self { right: headings.map(|heading| heading.starts_with('>')), rows }
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; N] =
            std::array::from_fn(|column| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        for (number, row) in self.rows.iter().enumerate() {
            let mut line = String::new();
            for ((cell, width), right) in row.iter().zip(widths).zip(self.right) {
                line += &if right { format!("  {cell:>width$}") } else { format!("  {cell:width$}") };
            }
            write!(f, "{}{}", if number == 0 { "" } else { "\n" }, line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_cells_cannot_steer_the_terminal() {
        let rows = [["Crème".into(), grouped(1200)], ["a\x1b[2J".into(), grouped(7)]];
        let table = Table::new(["name", ">units"], rows).to_string();
        assert_eq!(table, "  name        units\n  Crème       1,200\n  a\\u{1b}[2J      7");
    }
}
