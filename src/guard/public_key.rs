//! One key of a JWKS, and the cache of signatures that have been verified.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey,
    jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, PublicKeyUse},
};
use ring::hmac;
use serde_json::Value;

/// 16 MiB, for about as many tokens as a large room holds people.
const CACHE_SLOT_COUNT: usize = 1 << 20;

pub struct PublicKey {
    pub id: Option<String>,
    /// Fixed by the key's type, curve and `alg`, so that a token cannot choose another.
    algorithms: Vec<Algorithm>,
    key: DecodingKey,
    /// Binds an entry of the signature cache to this key.
    fingerprint: hmac::Key,
}

impl PublicKey {
    /// `None` for a key of another type or use: providers publish those in the same set.
    pub fn from_jwk(json: &Value) -> Option<Self> {
        let jwk = parse_jwk(json)?;
        let supported: &[Algorithm] = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => AlgorithmFamily::Rsa.algorithms(),
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => &[Algorithm::ES256],
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P384 => &[Algorithm::ES384],
            AlgorithmParameters::OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => &[Algorithm::EdDSA],
            _ => return None,
        };
        let mut algorithms = supported.to_vec();
        algorithms.retain(|&algorithm| jwk.common.key_algorithm.is_none_or(|alg| alg == KeyAlgorithm::from(algorithm)));
        let is_signing_key = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        (is_signing_key && !algorithms.is_empty()).then(|| Self {
            id: jwk.common.key_id,
            algorithms,
            key,
            fingerprint: hmac::Key::new(hmac::HMAC_SHA256, json.to_string().as_bytes()),
        })
    }

    pub fn fits(&self, algorithm: Algorithm, id: Option<&str>) -> bool {
        self.algorithms.contains(&algorithm) && (id.is_none() || self.id.is_none() || self.id.as_deref() == id)
    }

    fn verify_token(&self, algorithm: Algorithm, token: &[u8]) -> bool {
        let parts = str::from_utf8(token).ok().and_then(|token| token.rsplit_once('.'));
        parts.is_some_and(|(message, signature)| {
            jsonwebtoken::crypto::verify(signature, message.as_bytes(), &self.key, algorithm).unwrap_or(false)
        })
    }
}

/// `Jwk` rejects base64 padding and malformed members that verification does not need. Providers publish both.
fn parse_jwk(json: &Value) -> Option<Jwk> {
    let get_member = |name: &'static str| Some((name, json[name].as_str()?));
    let attributes = ["kty", "crv", "use", "alg", "kid"].into_iter().filter_map(get_member);
    let components = ["n", "e", "x", "y"].into_iter().filter_map(get_member);
    let unpadded = components.map(|(name, value)| (name, value.trim_end_matches('=')));
    serde_json::from_value(attributes.chain(unpadded).collect()).ok()
}

/// A public-key check costs as much as ten whole requests, and a waiting buyer shows the same token at every poll.
/// Each slot holds 128 bits of the digest of a key and a token that it signed; a newer token overwrites an older one.
pub struct Accepted(Box<[[AtomicU64; 2]]>);

impl Accepted {
    pub fn new() -> Self {
        Self((0..CACHE_SLOT_COUNT).map(|_| Default::default()).collect())
    }

    /// Whether `key` signed `token`. `algorithm` is the one in the token's header.
    pub fn check(&self, key: &PublicKey, algorithm: Algorithm, token: &[u8]) -> bool {
        let digest = hmac::sign(&key.fingerprint, token);
        let (words, _) = digest.as_ref().as_chunks();
        let [index, high, low] = [0, 1, 2].map(|word| u64::from_le_bytes(words[word]));
        let slot = &self.0[index as usize % CACHE_SLOT_COUNT];
        if slot[0].load(Relaxed) == high && slot[1].load(Relaxed) == low {
            return true;
        }
        let is_valid = key.verify_token(algorithm, token);
        if is_valid {
            slot[0].store(high, Relaxed);
            slot[1].store(low, Relaxed);
        }
        is_valid
    }
}
