//! Reads a sale file as people type it. The rules are the API's own; this file only words the remedy for a mistake.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};
use toml::value::Datetime;

use crate::model::{Problem, SaleId, SaleSpec};

const MAX_BYTES: u64 = 32 * 1024 * 1024;

#[derive(Debug, PartialEq)]
pub struct SaleFile {
    pub id: SaleId,
    pub spec: SaleSpec,
    /// Present in a file that was saved from `sale show --json`.
    pub paused: Option<bool>,
}

pub fn read(path: &Path) -> Result<SaleFile> {
    let read = || {
        let parse = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "toml" => from_toml,
            Some(extension) if extension == "json" => from_json,
            _ => bail!("a sale file's name must end in .toml or .json"),
        };
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "a sale file is at most 32 MiB");
        let text = String::from_utf8(bytes).map_err(|_| anyhow!("this is not UTF-8 text; save the file as UTF-8"))?;
        parse(text.trim_start_matches('\u{feff}'))
    };
    read().with_context(|| path.display().to_string())
}

fn from_toml(text: &str) -> Result<SaleFile> {
    let table = text.parse().map_err(|error: toml::de::Error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = text.lines().nth(text.bytes().take(start).filter(|byte| *byte == b'\n').count());
        let unseen = line.is_some_and(|line| line.contains('\u{a0}'));
        anyhow!("{error}{}", if unseen { "This line has a no-break space; type a plain one instead." } else { "" })
    })?;
    from_value(to_json(toml::Value::Table(table)))
}

fn from_json(text: &str) -> Result<SaleFile> {
    from_value(serde_json::from_str(text).context("this is not valid JSON")?)
}

fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.replace("\r\n", "\n").into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(instant) => instant.to_string().into(),
        toml::Value::Array(values) => values.into_iter().map(to_json).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, to_json(value))).collect(),
    }
}

fn from_value(mut value: Value) -> Result<SaleFile> {
    let fields = value.as_object_mut().context("a sale file holds one sale, as an object")?;
    let id = match fields.get("id") {
        Some(Value::String(id)) => id.parse().context("id")?,
        Some(other) => bail!("id: {other} must be text; put it in quotes"),
        None => bail!(r#"id: is missing; give the sale one at the top of the file, such as "spring""#),
    };
    let paused = fields.get("paused").and_then(Value::as_bool);
    // `sale show --json` adds the live stock, and what it prints can be applied.
    if fields.get("stock").is_some_and(Value::is_object) {
        fields.remove("stock");
    }
    for name in ["starts_at", "ends_at"] {
        complete_time(fields, name)?;
    }
    let spec =
        SaleSpec::from_json(value.to_string().as_bytes()).map_err(|problem| anyhow!(remedy(&problem, &value)))?;
    Ok(SaleFile { id, spec, paused })
}

/// Takes every spelling of a time that TOML has, such as one with a space or without seconds, quoted or not.
fn complete_time(fields: &mut Map<String, Value>, name: &str) -> Result<()> {
    let Some(Value::String(text)) = fields.get_mut(name) else { return Ok(()) };
    let mut typed = text.trim().to_owned();
    // `date +%z` writes an offset as +0100.
    if let [.., b'+' | b'-', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] = typed.as_bytes() {
        typed.insert(typed.len() - 2, ':');
    }
    let Ok(mut instant) = typed.parse::<Datetime>() else { return Ok(()) };
    let (Some(_), Some(time)) = (instant.date, &mut instant.time) else { return Ok(()) };
    time.second.get_or_insert(0);
    ensure!(
        instant.offset.is_some(),
        "{name}: {text} has no offset, so it could be in any time zone; add yours, as in {instant}+01:00, or Z for UTC"
    );
    *text = instant.to_string();
    Ok(())
}

/// The API's message names the field, but speaks of types. This says what to type instead.
fn remedy(problem: &Problem, sale: &Value) -> String {
    let (field, cause) = problem.detail.split_once(": ").unwrap_or(("body", &problem.detail));
    let name = field.rsplit('.').next().unwrap_or(field);
    let written = sale.pointer(&format!("/{}", field.replace(['.', '['], "/").replace(']', "")));
    let wants = |kinds: &[&str]| cause.rsplit_once("expected ").is_some_and(|(_, kind)| kinds.contains(&kind));
    let wants_number = wants(&["u64", "u32", "a nonzero u32"]);
    let advice = match written {
        _ if field == "body" => return format!("{cause}; in TOML, the sale's own keys go above the first item"),
        _ if cause.starts_with("unknown field") => {
            format!("there is no such key here; use {}", cause.split_once("expected ").map_or("", |(_, keys)| keys))
        }
        Some(Value::String(text)) if wants_number && text.parse::<u64>().is_ok() => {
            format!("write {text} without quotes")
        }
        Some(value) if wants_number && name == "price" => format!(
            "{value} is not a whole number of the currency's smallest unit; for example, write 1290 for 12.90 euros"
        ),
        Some(value) if wants(&["a nonzero u32"]) => format!("{value} must be a whole number from 1 to {}", u32::MAX),
        Some(value) if wants_number => format!("{value} must be a whole number, 0 or more"),
        Some(value @ Value::Number(_)) if wants(&["a string"]) && !name.ends_with("_at") => {
            format!("{value} must be text; put it in quotes")
        }
        Some(Value::Null) if wants(&["a string"]) => "must be text, not null".into(),
        Some(value) if wants(&["a boolean"]) => format!("{value} must be true or false, without quotes"),
        Some(Value::Object(_)) if name == "items" => "must be a list; in TOML, head each item with [[items]]".into(),
        _ => cause.to_owned(),
    };
    format!("{field}: {advice}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SALE: &str = r#"id = "spring"
name = "Crème brûlée"
currency = "EUR"
starts_at = 2027-03-01T10:00:00+01:00
ends_at = 2027-03-01T12:00:00Z

[[items]]
id = "red"
name = "Red"
price = 12900
stock = 800
"#;

    #[test]
    fn a_file_reads_the_same_however_it_is_typed() {
        let plain = from_toml(SALE).unwrap();
        assert_eq!(plain.spec.name, "Crème brûlée");
        assert_eq!(plain.spec.starts_at.to_string(), "2027-03-01T09:00:00.000Z");
        for (usual, other) in [
            ("\n", "\r\n"),
            ("EUR", "eur"),
            ("12900", "12_900"),
            ("2027-03-01T10:00:00+01:00", "'2027-03-01T10:00:00+01:00'"),
            ("2027-03-01T10:00:00+01:00", "2027-03-01 10:00+01:00"),
            ("2027-03-01T10:00:00+01:00", "'2027-03-01 17:00+08:00'"),
            ("2027-03-01T10:00:00+01:00", "'2027-03-01T04:00:00-0500'"),
        ] {
            assert_eq!(from_toml(&SALE.replace(usual, other)).unwrap(), plain, "{other:?}");
        }
    }

    #[test]
    fn a_mistake_gets_its_field_and_the_remedy() {
        for (right, wrong, field, remedy) in [
            ("12900", "12.90", "items[0].price", "write 1290 for 12.90"),
            ("12900", "129.00", "items[0].price", "smallest unit"),
            ("12900", "'12,90'", "items[0].price", "smallest unit"),
            ("800", "'800'", "items[0].stock", "without quotes"),
            ("800", "-1", "items[0].stock", "0 or more"),
            ("stock =", "stock\u{a0}=", "line 11", "no-break space"),
            ("stock", "stok", "items[0].stok", "`stock`"),
            ("currency", "curency", "curency", "`currency`"),
            (":00+01:00", ":00", "starts_at", "2027-03-01T10:00:00+01:00"),
            ("T10:00:00+01:00", "", "starts_at", "with an offset"),
            ("\"red\"", "42", "items[0].id", "in quotes"),
            ("[[items]]", "[items]", "items", "[[items]]"),
            ("id = \"spring\"", "", "id", "missing"),
            ("currency = \"EUR\"", "", "currency", "missing"),
            ("currency", "limit_per_buyer = 0\ncurrency", "limit_per_buyer", "from 1"),
        ] {
            let message = format!("{:#}", from_toml(&SALE.replace(right, wrong)).unwrap_err());
            assert!(message.contains(field) && message.contains(remedy), "{wrong}: {message}");
        }
    }

    #[test]
    fn the_shipped_examples_are_valid() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/sales");
        let sales: Vec<_> = folder.read_dir().unwrap().map(|entry| read(&entry.unwrap().path()).unwrap()).collect();
        assert_eq!(sales.len(), 3);
    }
}
