//! Reads a token's claims in one pass. Nothing here says that they are true.

use std::{borrow::Cow, fmt, ops::Range};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::model::{Buyer, BuyerId, Timestamp};

/// The shop's clock may be a little ahead, and a token is used the moment that it is made.
const EARLY_MS: i64 = 5_000;

/// Where a claim's JSON is in the payload.
type Place = Option<Range<u16>>;

#[derive(Default)]
struct Places {
    buyer: Place,
    exp: Place,
    nbf: Place,
    iss: Place,
    aud: Place,
    name: Place,
    email: Place,
    address: Place,
}

/// Each claim stays raw JSON until someone needs it, since a sold-out response needs no name or address.
pub struct Claims {
    payload: String,
    at: Places,
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl Claims {
    /// `None` unless the payload is a JSON object of less than 64 KiB.
    pub fn parse(payload: Vec<u8>, buyer_claim: &str, audience_claim: &str) -> Option<Self> {
        let payload = String::from_utf8(payload).ok().filter(|payload| u16::try_from(payload.len()).is_ok())?;
        let mut json = serde_json::Deserializer::from_str(&payload);
        let at = json.deserialize_map(Reader { payload: &payload, buyer_claim, audience_claim }).ok()?;
        json.end().ok()?;
        Some(Self { payload, at })
    }

    fn raw(&self, place: &Place) -> Option<&str> {
        place.as_ref().and_then(|place| self.payload.get(place.start.into()..place.end.into()))
    }

    /// A string, or an integer's digits.
    pub fn buyer_id(&self) -> Option<BuyerId> {
        let raw = self.raw(&self.at.buyer)?;
        let integer = raw.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        if integer { raw.parse().ok() } else { text(raw)?.parse().ok() }
    }

    pub fn check_time(&self, now: Timestamp) -> Result<(), &'static str> {
        let ms = |seconds: &str| seconds.parse::<f64>().ok().map(|seconds| (seconds * 1000.0) as i64);
        if self.raw(&self.at.exp).and_then(ms).ok_or("the token has no numeric exp claim")? <= now.ms() {
            return Err("the token has expired");
        }
        if self.raw(&self.at.nbf).is_some_and(|nbf| ms(nbf).is_none_or(|nbf| nbf > now.ms() + EARLY_MS)) {
            return Err("the token is not valid yet (nbf)");
        }
        Ok(())
    }

    pub fn is_from(&self, issuer: &str) -> bool {
        self.raw(&self.at.iss).and_then(text).is_some_and(|iss| iss == issuer)
    }

    pub fn is_for(&self, audience: &str) -> bool {
        self.raw(&self.at.aud).is_some_and(|aud| match text(aud) {
            Some(one) => one == audience,
            None => serde_json::from_str::<Vec<Text>>(aud).is_ok_and(|all| all.iter().any(|one| one.0 == audience)),
        })
    }

    /// A name, email or address of another type is left out: it is no reason to turn a buyer away.
    pub fn into_buyer(self, id: BuyerId) -> Buyer {
        Buyer {
            id,
            name: self.raw(&self.at.name).and_then(text).map(Cow::into_owned),
            email: self.raw(&self.at.email).and_then(text).map(Cow::into_owned),
            address: self.raw(&self.at.address).and_then(|address| serde_json::from_str(address).ok()),
        }
    }
}

fn text(raw: &str) -> Option<Cow<'_, str>> {
    serde_json::from_str::<Text>(raw).ok().map(|text| text.0)
}

struct Reader<'a> {
    payload: &'a str,
    buyer_claim: &'a str,
    audience_claim: &'a str,
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Places;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of claims")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Places, M::Error> {
        let mut claims = Places::default();
        while let Some((Text(name), value)) = map.next_entry::<_, &RawValue>()? {
            let (raw, start) = (value.get(), value.get().as_ptr().addr() - self.payload.as_ptr().addr());
            let value = (raw != "null").then(|| start as u16..(start + raw.len()) as u16);
            if name == self.buyer_claim {
                claims.buyer = value.clone();
            }
            if name == self.audience_claim {
                claims.aud = value.clone();
            }
            match &*name {
                "exp" => claims.exp = value,
                "nbf" => claims.nbf = value,
                "iss" => claims.iss = value,
                "name" => claims.name = value,
                "email" => claims.email = value,
                "address" => claims.address = value,
                _ => {}
            }
        }
        Ok(claims)
    }
}
