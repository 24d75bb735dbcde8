//! What the generator sends: whole HTTP requests, built and signed before the clock starts.

use std::{io::Write, net::Ipv4Addr, ops::Range};

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use crate::signer::Signer;

/// The first sale and its first item, which are all that most scenarios have.
pub const SALE: &str = "sale-0";
pub const ITEM: &str = "item-0";
/// How many requests later a returning buyer comes back.
const RETURN_GAP: usize = 2048;

/// Requests laid end to end, so that sending them reads memory in order.
#[derive(Default)]
pub struct Requests {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Requests {
    /// Each of `headers` ends with CRLF.
    pub fn push(&mut self, method: &str, path: &str, headers: &str, body: &str) {
        let start = self.bytes.len();
        let out = &mut self.bytes;
        let written =
            write!(out, "{method} {path} HTTP/1.1\r\nHost: bench\r\n{headers}").and_then(|()| match body.len() {
                0 => write!(out, "\r\n"),
                length => write!(out, "Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"),
            });
        written.expect("a Vec takes every write");
        self.spans.push(start..self.bytes.len());
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.spans.iter().map(|span| &self.bytes[span.clone()])
    }
}

/// Who buys what.
#[derive(Clone, Copy)]
pub struct Crowd {
    pub sales: usize,
    /// The items of each sale that the crowd chooses from, evenly.
    pub items: usize,
    pub first_item: usize,
    pub lines: usize,
    pub orders_each: usize,
    pub buyer_bytes: usize,
    pub with_address: bool,
    /// Each request names another client in `X-Forwarded-For`, without which no per-address limit applies.
    pub forwarded: bool,
    pub respond_async: bool,
}

impl Crowd {
    /// One hot item, and a different buyer for each request.
    pub const DURABLE: Self = Self {
        sales: 1,
        items: 1,
        first_item: 0,
        lines: 1,
        orders_each: 1,
        buyer_bytes: 18,
        with_address: false,
        forwarded: false,
        respond_async: false,
    };
    pub const ACCEPTED: Self = Self { respond_async: true, ..Self::DURABLE };

    /// An open sale that has `stock` of each item that this crowd wants.
    pub fn sale(&self, stock: usize) -> Value {
        let item =
            |n| json!({"id": format!("item-{n}"), "name": format!("Runner, size {n}"), "price": 12900, "stock": stock});
        json!({
            "name": "Spring drop", "currency": "EUR",
            "starts_at": "2020-01-01T00:00:00Z", "ends_at": "2099-01-01T00:00:00Z",
            "limit_per_buyer": self.lines * self.orders_each,
            "items": (0..self.first_item + self.items).map(item).collect::<Vec<_>>(),
        })
    }

    pub fn purchases(&self, numbers: Range<usize>) -> Requests {
        self.purchases_signed(&Signer::hs256(), numbers)
    }

    pub fn purchases_signed(&self, signer: &Signer, numbers: Range<usize>) -> Requests {
        let paths: Vec<_> = (0..self.sales).map(|n| format!("/v1/sales/sale-{n}/orders")).collect();
        let bodies: Vec<_> = (0..self.items).map(|n| self.body(n)).collect();
        let mut requests = Requests::default();
        for n in numbers {
            let person = n / (RETURN_GAP * self.orders_each) * RETURN_GAP + n % RETURN_GAP;
            let token = signer.token(&format!("{:x<1$}", buyer(person), self.buyer_bytes));
            let mut headers = format!("Authorization: Bearer {token}\r\nIdempotency-Key: {}\r\n", key(n));
            if self.respond_async {
                headers += "Prefer: respond-async\r\n";
            }
            if self.forwarded {
                headers += &format!("X-Forwarded-For: {}\r\n", Ipv4Addr::from(0x0b00_0000 + person as u32));
            }
            requests.push("POST", &paths[n % self.sales], &headers, &bodies[n / self.sales % self.items]);
        }
        requests
    }

    fn body(&self, first: usize) -> String {
        let line = |n| json!({"item": format!("item-{}", self.first_item + (first + n) % self.items), "quantity": 1});
        let mut body = json!({"items": (0..self.lines).map(line).collect::<Vec<_>>()});
        if self.with_address {
            body["address"] = json!({
                "street_address": "Hauptstraße 148, Hinterhaus, 3. Stock", "locality": "München", "region": "Bayern",
                "postal_code": "80331", "country": "DE", "phone": "+49 89 0000000",
            });
            body["metadata"] = json!({"campaign": "spring-newsletter", "note": "Leave it with the neighbours"});
        }
        body.to_string()
    }
}

/// Scattered, as real buyers do not arrive in the order of an index.
pub fn buyer(n: usize) -> String {
    format!("u-{:016x}", (n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Shaped like the random UUID that a browser would send.
pub fn key(n: usize) -> String {
    uuid::Uuid::from_u128(xxh3_128(&n.to_le_bytes())).to_string()
}
