//! What differs between two definitions of a sale, field by field. Items are matched by id, not by place.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{cli::output::plain, model::SaleSpec};

#[derive(Debug, Serialize)]
pub struct Difference {
    field: String,
    /// Null where the field is new, as `to` is where it goes.
    from: Value,
    to: Value,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { field, from, to } = self;
        f.write_str(&plain(&match (from, to) {
            (Value::Null, _) => format!("+ {field}: {to}"),
            (_, Value::Null) => format!("- {field}: {from}"),
            _ => format!("~ {field}: {from} -> {to}"),
        }))
    }
}

pub fn between(old: Option<&SaleSpec>, new: &SaleSpec) -> Vec<Difference> {
    let (before, after) = (old.map(fields).unwrap_or_default(), fields(new));
    let mut gone: HashMap<_, _> = before.iter().map(|(field, value)| (field, value)).collect();
    let mut differences = Vec::new();
    for (field, to) in after {
        let from = gone.remove(&field).cloned().unwrap_or_default();
        if from != to {
            differences.push(Difference { field, from, to });
        }
    }
    for (field, from) in before.iter().filter(|(field, _)| gone.contains_key(field)) {
        differences.push(Difference { field: field.clone(), from: from.clone(), to: Value::Null });
    }
    // The storefront shows items in their order. Adding one at the end, or dropping one, is not a new order.
    if let Some(old) = old {
        let [from, to] = [old, new].map(|spec| spec.items.iter().map(|item| &item.id).collect::<Vec<_>>());
        let kept: HashSet<_> = to.iter().collect();
        if !to.starts_with(&from.iter().copied().filter(|id| kept.contains(id)).collect::<Vec<_>>()) {
            differences.push(Difference { field: "order of items".into(), from: json!(from), to: json!(to) });
        }
    }
    differences
}

/// Every value of a sale under its dotted name, the sale's own first.
fn fields(spec: &SaleSpec) -> Vec<(String, Value)> {
    let mut fields = Vec::new();
    flatten("", json!(spec), &mut fields);
    for item in &spec.items {
        flatten(&format!("items[{}].", item.id), json!(item), &mut fields);
    }
    fields
}

fn flatten(prefix: &str, object: Value, fields: &mut Vec<(String, Value)>) {
    let Value::Object(object) = object else { return };
    for (name, value) in object.into_iter().filter(|(name, _)| name != "id" && name != "items") {
        match value {
            Value::Object(_) => flatten(&format!("{prefix}{name}."), value, fields),
            _ => fields.push((format!("{prefix}{name}"), value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(starts_at: &str, items: &[(&str, u64)]) -> SaleSpec {
        let items: Vec<_> =
            items.iter().map(|(id, price)| json!({"id": id, "name": "N", "price": price, "stock": 1})).collect();
        let body = json!({
            "name": "S", "currency": "EUR", "starts_at": starts_at, "ends_at": "2040-01-01T00:00:00Z", "items": items,
        });
        SaleSpec::from_json(body.to_string().as_bytes()).unwrap()
    }

    fn lines(old: &SaleSpec, new: &SaleSpec) -> Vec<String> {
        between(Some(old), new).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn only_real_changes_are_shown() {
        let old = spec("2030-01-01T09:00:00Z", &[("a", 1), ("b", 2)]);
        assert!(lines(&old, &spec("2030-01-01T10:00:00+01:00", &[("a", 1), ("b", 2)])).is_empty());
        assert_eq!(
            lines(&old, &spec("2030-01-01T09:00:00Z", &[("b", 3)])),
            ["~ items[b].price: 2 -> 3", r#"- items[a].name: "N""#, "- items[a].price: 1", "- items[a].stock: 1"]
        );
        assert_eq!(
            lines(&old, &spec("2030-01-01T09:00:00Z", &[("b", 2), ("a", 1)])),
            [r#"~ order of items: ["a","b"] -> ["b","a"]"#]
        );
    }
}
