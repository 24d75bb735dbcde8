//! JSON from outside: errors that name their field, and objects that are kept exactly as they were given.

use std::borrow::Borrow;

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use super::{Code, Problem};

const MAX_DEPTH: usize = 32;

/// Parses a request body.
pub fn parse_json<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Problem> {
    // Tracking the path costs time, so only a body that has failed is parsed again with it.
    serde_json::from_slice(body).map_err(|error| {
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(body)) {
            Err(located) if error.is_data() => locate(located),
            _ => Problem::new(Code::InvalidRequest, format!("the body is not valid JSON: {error}")),
        }
    })
}

pub(super) fn locate(error: serde_path_to_error::Error<serde_json::Error>) -> Problem {
    match error.path().iter().next() {
        Some(_) => Problem::invalid(error.path(), error.inner()),
        None => Problem::invalid("body", error.inner()),
    }
}

/// A JSON object that belongs to the shop, such as an address.
#[derive(Clone, Debug, Serialize)]
pub struct Object(Box<RawValue>);

impl Object {
    /// For text that was checked when it first came in.
    pub fn from_stored(text: String) -> Option<Self> {
        RawValue::from_string(text).ok().map(Self)
    }

    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    fn is_empty(&self) -> bool {
        !self.as_str().contains('"')
    }

    /// Whether a string value at any depth has a visible character. Keys, numbers and booleans do not count.
    pub fn has_text(&self) -> bool {
        let is_invisible = |character: char| {
            character.is_whitespace()
                || character.is_control()
                || matches!(character, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
        };
        self.iter_string_values().any(|value| !value.chars().all(is_invisible))
    }

    /// `preferred`, unless only `fallback` holds text: a form that was left blank must not hide a real address.
    pub fn select_address<T: Borrow<Self>>(preferred: Option<T>, fallback: Option<T>) -> Option<T> {
        match (preferred, fallback) {
            (Some(preferred), Some(fallback)) if !preferred.borrow().has_text() && fallback.borrow().has_text() => {
                Some(fallback)
            }
            (preferred, fallback) => preferred.or(fallback),
        }
    }

    /// The decoded string values at every depth, without the keys.
    pub fn iter_string_values(&self) -> impl Iterator<Item = CompactString> {
        let json = self.as_str();
        let values = find_strings(json).filter(|string| !json[string.end..].trim_start().starts_with(':'));
        values.map(|string| string.text)
    }

    /// The same JSON with only the escapes that JSON requires. Numbers and the order of keys stay as given.
    pub(super) fn to_unescaped(&self) -> String {
        let json = self.as_str();
        if !json.contains('\\') {
            return json.into();
        }
        let mut output = String::with_capacity(json.len());
        let mut copied_end = 0;
        for string in find_strings(json) {
            output += &json[copied_end..string.start];
            output += &serde_json::to_string(&string.text).expect("a string always serializes");
            copied_end = string.end;
        }
        output + &json[copied_end..]
    }

    /// For an address: a form that was left blank sends `{}`, which is no address.
    pub(super) fn unless_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        Ok(Option::<Self>::deserialize(deserializer)?.filter(|object| !object.is_empty()))
    }
}

/// A decoded JSON string and the byte range of its literal.
struct StringLiteral {
    text: CompactString,
    start: usize,
    end: usize,
}

/// The keys and string values of valid `json`, in order. Outside a string, a quote can only open the next one.
fn find_strings(json: &str) -> impl Iterator<Item = StringLiteral> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + json[end..].find('"')?;
        let mut stream = serde_json::Deserializer::from_str(&json[start..]).into_iter();
        let text = stream.next()?.ok()?;
        end = start + stream.byte_offset();
        Some(StringLiteral { text, start, end })
    })
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Raw text is not checked for depth, lone surrogates or huge numbers. One such object would break the
        // parser of everyone who later lists orders.
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        if !raw.get().starts_with('{') {
            return Err(de::Error::custom("must be a JSON object"));
        }
        serde_json::from_str::<Shallow>(raw.get()).map_err(de::Error::custom)?;
        Ok(Self(raw))
    }
}

/// Any JSON that is safe to read as a `serde_json::Value`. It keeps nothing but the levels that are still allowed.
#[derive(Clone, Copy)]
pub(super) struct Shallow(usize);

impl Shallow {
    /// A `Value` takes the text under this key for more JSON and counts its depth afresh, until the stack overflows.
    const RESERVED_KEY: &str = "$serde_json::private::RawValue";

    fn inside<E: de::Error>(self) -> Result<Self, E> {
        self.0
            .checked_sub(1)
            .map(Self)
            .ok_or_else(|| E::custom(format_args!("is nested deeper than {MAX_DEPTH} levels")))
    }
}

impl<'de> Deserialize<'de> for Shallow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(MAX_DEPTH))
    }
}

impl<'de> de::DeserializeSeed<'de> for Shallow {
    type Value = Self;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> de::Visitor<'de> for Shallow {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut values: A) -> Result<Self, A::Error> {
        let inside = self.inside()?;
        while values.next_element_seed(inside)?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let inside = self.inside()?;
        while let Some(key) = fields.next_key::<CompactString>()? {
            if key == Self::RESERVED_KEY {
                return Err(de::Error::custom(format_args!("the key {key} is reserved")));
            }
            fields.next_value_seed(inside)?;
        }
        Ok(self)
    }
}
