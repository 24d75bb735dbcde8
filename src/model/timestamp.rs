//! An instant in whole milliseconds: RFC 3339 on the wire, a plain number in both stores, so no time zone can move it.

use std::{
    fmt,
    ops::{Add, Sub},
    str::FromStr,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use super::{Code, Problem, schema::schema};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Timestamp(i64);

schema!(Timestamp, {"type": "string", "format": "date-time"});

/// The end of the year 9999, after which RFC 3339 has no spelling.
const LAST_MS: i64 = 253_402_300_799_999;

impl Timestamp {
    pub fn now() -> Self {
        Self(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    pub fn from_ms(ms: i64) -> Self {
        Self(ms.clamp(0, LAST_MS))
    }

    pub fn ms(self) -> i64 {
        self.0
    }

    /// The time since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0) as u64)
    }

    /// How far another clock's reading lies outside the time in which it was asked for: the least that it can be off.
    pub fn ms_outside(self, asked: Self, answered: Self) -> i64 {
        self.0 - self.0.clamp(asked.0, answered.0.max(asked.0))
    }

    /// Always with three decimals, so that timestamps sort as text and one format string parses them all.
    fn spell(self, buffer: &mut [u8; 24]) -> Option<&str> {
        let instant = OffsetDateTime::UNIX_EPOCH + Duration::from_millis(self.0 as u64);
        let (year, month, day) = instant.to_calendar_date();
        *buffer = *b"0000-00-00T00:00:00.000Z";
        for (range, mut value) in [
            (0..4, year as u16),
            (5..7, month as u16),
            (8..10, day.into()),
            (11..13, instant.hour().into()),
            (14..16, instant.minute().into()),
            (17..19, instant.second().into()),
            (20..23, instant.millisecond()),
        ] {
            for digit in buffer[range].iter_mut().rev() {
                *digit += (value % 10) as u8;
                value /= 10;
            }
        }
        str::from_utf8(buffer).ok()
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self::from_ms(self.0.saturating_add(span.as_millis() as i64))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self::from_ms(self.0.saturating_sub(span.as_millis() as i64))
    }
}

impl FromStr for Timestamp {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let rule = "a time is RFC 3339 with an offset, such as 2027-03-01T10:00:00+01:00 or 2027-03-01T09:00:00Z";
        let instant = OffsetDateTime::parse(text, &Rfc3339).map_err(|_| Problem::new(Code::InvalidRequest, rule))?;
        match (instant.unix_timestamp_nanos() / 1_000_000) as i64 {
            ms @ 0..=LAST_MS => Ok(Self(ms)),
            _ => Err(Problem::new(Code::InvalidRequest, "a time lies between the years 1970 and 9999")),
        }
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.spell(&mut [0; 24]).ok_or(fmt::Error)?)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .serialize_str(self.spell(&mut [0; 24]).ok_or_else(|| serde::ser::Error::custom("time out of range"))?)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        CompactString::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn format_round_trips(ms in 0..=LAST_MS) {
            let timestamp = Timestamp::from_ms(ms);
            assert_eq!(timestamp.to_string().parse(), Ok(timestamp));
        }
    }

    #[test]
    fn format_has_three_decimals() {
        for (ms, expected) in [
            (0, "1970-01-01T00:00:00.000Z"),
            (1_709_210_096_500, "2024-02-29T12:34:56.500Z"),
            (LAST_MS, "9999-12-31T23:59:59.999Z"),
        ] {
            assert_eq!(Timestamp::from_ms(ms).to_string(), expected);
        }
    }
}
