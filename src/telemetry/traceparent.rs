//! A span's place in a trace, continued from a caller's W3C `traceparent` header where there is a valid one.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TraceId(u128);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SpanId(u64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub trace: TraceId,
    pub parent: Option<SpanId>,
    pub span: SpanId,
}

impl Place {
    /// A header that cannot be read starts a new trace, as the standard asks.
    pub fn under(traceparent: Option<&[u8]>) -> Self {
        let caller = traceparent.and_then(parse);
        Self {
            trace: caller.map_or_else(|| TraceId(rand::random_range(1..=u128::MAX)), |(trace, _)| trace),
            parent: caller.map(|(_, span)| span),
            span: SpanId(rand::random_range(1..=u64::MAX)),
        }
    }
}

fn parse(header: &[u8]) -> Option<(TraceId, SpanId)> {
    let mut fields = str::from_utf8(header).ok()?.split('-');
    let mut hex = |digits: usize| {
        let field = fields.next().filter(|field| field.len() == digits)?;
        let lower_case = field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        u128::from_str_radix(field, 16).ok().filter(|_| lower_case)
    };
    let (version, trace, span, _flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    // Later versions may add fields.
    let well_formed = version != 0xff && (version > 0 || fields.next().is_none());
    (well_formed && trace != 0 && span != 0).then_some((TraceId(trace), SpanId(span as u64)))
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "00a1b2c3d4e5f60718293a4b5c6d7e8f";
    const SPAN: &str = "0123456789abcdef";

    #[test]
    fn a_valid_header_is_continued() {
        for header in [format!("00-{TRACE}-{SPAN}-01"), format!("01-{TRACE}-{SPAN}-00-more")] {
            let place = Place::under(Some(header.as_bytes()));
            assert_eq!((place.trace.to_string(), place.parent.unwrap().to_string()), (TRACE.into(), SPAN.into()));
        }
    }

    #[test]
    fn any_other_starts_a_new_trace() {
        for header in [
            String::new(),
            format!("00-{TRACE}-{SPAN}"),
            format!("00-{TRACE}-{SPAN}-01-more"),
            format!("ff-{TRACE}-{SPAN}-01"),
            format!("00-{}-{SPAN}-01", TRACE.to_uppercase()),
            format!("00-{:032}-{SPAN}-01", 0),
            format!("00-{TRACE}-{:016}-01", 0),
            format!("00-{TRACE}-+{}-01", &SPAN[1..]),
            format!("00-{TRACE}-{}é-01", &SPAN[2..]),
        ] {
            let place = Place::under(Some(header.as_bytes()));
            assert!(place.parent.is_none() && place.trace.to_string() != TRACE, "{header}");
        }
    }
}
