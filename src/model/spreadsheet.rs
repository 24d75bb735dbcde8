//! Orders as CSV that a spreadsheet opens correctly: UTF-8 with its mark, and no cell that is read as a formula.

use std::borrow::Cow;

use super::{Line, Object, Order};

const COLUMNS: [&str; 15] = [
    "id",
    "sale",
    "status",
    "buyer",
    "name",
    "email",
    "items",
    "item_names",
    "units",
    "amount",
    "currency",
    "created_at",
    "expires_at",
    "address",
    "metadata",
];

/// Without the byte order mark, Excel takes the file for the machine's legacy encoding.
pub fn csv_header() -> Vec<u8> {
    format!("\u{feff}{}\r\n", COLUMNS.join(",")).into_bytes()
}

pub fn csv_rows(orders: &[Order]) -> Vec<u8> {
    let mut builder = csv::WriterBuilder::new();
    let mut rows = builder.terminator(csv::Terminator::CRLF).from_writer(Vec::with_capacity(orders.len() * 192));
    for order in orders {
        for cell in cells(order) {
            rows.write_field(as_text(&cell).as_bytes()).expect("a vector takes every write");
        }
        rows.write_record(None::<&[u8]>).expect("every row has the same cells");
    }
    rows.into_inner().expect("a vector takes every write")
}

fn cells(order: &Order) -> [Cow<'_, str>; COLUMNS.len()] {
    let (basket, details) = (&order.basket, &order.details);
    let lines = |spell: fn(&Line) -> String| basket.lines().iter().map(spell).collect::<Vec<_>>().join(" | ").into();
    // In JSON these are only ever layout.
    let json = |object: Option<&Object>| {
        object.map_or("".into(), |object| object.to_unescaped().replace(['\n', '\r', '\t'], " ").into())
    };
    [
        order.id.to_string().into(),
        order.sale.as_str().into(),
        order.status.as_str().into(),
        order.buyer.as_str().into(),
        details.name.as_deref().unwrap_or_default().into(),
        details.email.as_deref().unwrap_or_default().into(),
        lines(|line| format!("{} x {}", line.quantity, line.item)),
        lines(|line| line.name.clone()),
        basket.units().to_string().into(),
        basket.amount().to_string().into(),
        order.currency.as_str().into(),
        order.id.created_at().to_string().into(),
        order.deadline().map(|at| at.to_string()).unwrap_or_default().into(),
        json(order.address()),
        json(details.metadata.as_ref()),
    ]
}

/// Puts an apostrophe before a sign that could start a formula.
///
/// That is not only at the start: where the list separator is a semicolon, a spreadsheet ignores our quotes and
/// begins a new cell after each semicolon and line break.
fn as_text(cell: &str) -> Cow<'_, str> {
    let (mut marked, mut copied, mut starting) = (String::new(), 0, true);
    for (at, character) in cell.char_indices() {
        if starting && matches!(character, '=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠') {
            marked.extend([&cell[copied..at], "'"]);
            copied = at;
        }
        let passed_over = || character == '"' || character.is_whitespace() || character.is_control();
        starting = matches!(character, ';' | '\t' | '\r' | '\n') || (starting && passed_over());
    }
    if marked.is_empty() { cell.into() } else { (marked + &cell[copied..]).into() }
}

#[cfg(test)]
mod tests {
    use super::as_text;

    #[test]
    fn a_sign_is_marked_wherever_a_cell_could_start_and_nowhere_else() {
        for (cell, text) in [
            ("=1+1", "'=1+1"),
            ("-2+3", "'-2+3"),
            (" \t@SUM(A1)", " \t'@SUM(A1)"),
            ("＝1", "'＝1"),
            ("a;\"=1;+2\r\n=3", "a;\"'=1;'+2\r\n'=3"),
            ("Anne-Zoë; a+b@x.test, =1", "Anne-Zoë; a+b@x.test, =1"),
            ("", ""),
        ] {
            assert_eq!(as_text(cell), text);
        }
    }
}
