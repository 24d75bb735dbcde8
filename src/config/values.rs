//! Values that read the same from a TOML file and from a variable, which is always text.

use std::{fmt::Display, net::IpAddr, num::NonZero, str::FromStr, thread, time::Duration};

use ipnet::IpNet;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error};

/// Keeps every `Instant + Duration` far from overflow.
const MAX_MILLIS: u64 = 24 * 60 * 60 * 1000;
const MAX_WORKERS: usize = 512;

/// None, one or several secrets, none of them empty. All are accepted; the first signs.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<SecretString>);

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn expose(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(ExposeSecret::expose_secret)
    }
}

impl<'de> Deserialize<'de> for Secrets {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        // Never split at commas: a generated secret that holds one would become two weak ones.
        let secrets = match Written::deserialize(input)?.with_brackets_read()? {
            Written::One(text) if text.is_empty() => Vec::new(),
            Written::One(text) => vec![text],
            Written::Many(texts) => texts,
        };
        if secrets.iter().any(String::is_empty) {
            return Err(Error::custom("the list holds an empty secret"));
        }
        Ok(Self(secrets.into_iter().map(SecretString::from).collect()))
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text in quotes, or a list of such texts")]
enum Written {
    One(String),
    Many(Vec<String>),
}

impl Written {
    /// Reads the `["a", "b"]` of a variable. The error does not quote it, since it may be secret.
    fn with_brackets_read<E: Error>(self) -> Result<Self, E> {
        match &self {
            Self::One(text) if text.starts_with('[') && text.trim_end().ends_with(']') => serde_json::from_str(text)
                .map(Self::Many)
                .map_err(|_| E::custom(r#"write a list as ["a", "b"], with double quotes"#)),
            _ => Ok(self),
        }
    }
}

pub(super) fn list<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Vec<T>, D::Error> {
    let texts = match Written::deserialize(input)?.with_brackets_read()? {
        Written::One(text) => text.split(',').map(str::trim).filter(|part| !part.is_empty()).map(Into::into).collect(),
        Written::Many(texts) => texts,
    };
    texts.iter().map(|text| text.parse().map_err(|error| Error::custom(format!("{text:?}: {error}")))).collect()
}

pub(super) fn ranges<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<IpNet>, D::Error> {
    let range = |text: String| {
        text.parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
            .map_err(|_| Error::custom(format!("{text:?} is neither an address nor a range such as 10.0.0.0/8")))
    };
    list(input)?.into_iter().map(range).collect()
}

pub(super) fn optional<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(input)?;
    (!text.is_empty()).then(|| text.parse().map_err(Error::custom)).transpose()
}

pub(super) fn millis<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    match u64::deserialize(input)? {
        millis @ ..=MAX_MILLIS => Ok(Duration::from_millis(millis)),
        _ => Err(Error::custom(format!("must be at most {MAX_MILLIS}, which is one day"))),
    }
}

pub(super) fn workers<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    match usize::deserialize(input)? {
        0 => Ok(thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS)),
        count @ ..=MAX_WORKERS => Ok(count),
        _ => Err(Error::custom(format!("must be at most {MAX_WORKERS}"))),
    }
}
