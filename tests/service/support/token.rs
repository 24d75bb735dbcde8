//! Buyers' HS256 tokens, signed as a shop would, without the service's own code.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;

use super::*;

const YEAR_2100: u64 = 4_102_444_800;

pub fn token(buyer: &str) -> String {
    token_with(json!({"sub": buyer}))
}

/// `exp` is far away unless the claims set it; a null removes it.
pub fn token_with(claims: Value) -> String {
    let claims = merged(json!({"exp": YEAR_2100}), claims);
    let parts = [json!({"alg": "HS256", "typ": "JWT"}), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, BUYER_SECRET.as_bytes()), signed.as_bytes());
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
}
