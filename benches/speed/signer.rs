//! Buyers' tokens, as a shop would sign them.

use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::{
    hmac,
    rand::SystemRandom,
    rsa::{self, PublicKeyComponents},
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256},
};
use serde_json::{Value, json};

pub const BUYER_SECRET: &str = "benchmark-buyer-secret-0123456789abcdef";
const KEY_ID: &str = "bench";

type Sign = Box<dyn Fn(&[u8]) -> Vec<u8>>;

pub struct Signer {
    header: String,
    sign: Sign,
    /// The public key as a JWK; null for the shared secret.
    pub jwk: Value,
}

impl Signer {
    pub fn hs256() -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, BUYER_SECRET.as_bytes());
        let sign = Box::new(move |message: &[u8]| hmac::sign(&key, message).as_ref().to_vec());
        Self { header: BASE64.encode(r#"{"alg":"HS256","typ":"JWT"}"#), sign, jwk: Value::Null }
    }

    pub fn es256() -> Result<Self> {
        let random = SystemRandom::new();
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&P256, &random).map_err(|error| anyhow!("{error}"))?;
        let key = EcdsaKeyPair::from_pkcs8(&P256, pkcs8.as_ref(), &random).map_err(|error| anyhow!("{error}"))?;
        let (x, y) = key.public_key().as_ref()[1..].split_at(32);
        let jwk = json!({"kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)});
        let sign =
            move |message: &[u8]| key.sign(&random, message).expect("the system has randomness").as_ref().to_vec();
        Ok(Self::public("ES256", jwk, Box::new(sign)))
    }

    /// ring makes no RSA keys, so `openssl` does.
    pub fn rs256() -> Result<Self> {
        let arguments = ["genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048", "-outform", "DER"];
        let made = Command::new("openssl").args(arguments).output().context("running openssl")?;
        ensure!(made.status.success(), "openssl: {}", String::from_utf8_lossy(&made.stderr));
        let key = rsa::KeyPair::from_der(&made.stdout).map_err(|error| anyhow!("openssl's key: {error}"))?;
        let PublicKeyComponents::<Vec<u8>> { n, e } = key.public().into();
        let jwk = json!({"kty": "RSA", "n": BASE64.encode(n), "e": BASE64.encode(e)});
        let sign = move |message: &[u8]| {
            let mut signature = vec![0; key.public().modulus_len()];
            key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature)
                .expect("the length is the key's");
            signature
        };
        Ok(Self::public("RS256", jwk, Box::new(sign)))
    }

    fn public(algorithm: &str, mut jwk: Value, sign: Sign) -> Self {
        (jwk["alg"], jwk["kid"]) = (algorithm.into(), KEY_ID.into());
        Self { header: BASE64.encode(json!({"alg": algorithm, "typ": "JWT", "kid": KEY_ID}).to_string()), sign, jwk }
    }

    pub fn token(&self, buyer: &str) -> String {
        let mut token = format!("{}.", self.header);
        // `auth.jwks_url` requires an issuer and an audience.
        let scope = if self.jwk.is_null() { "" } else { r#","iss":"shop","aud":"drops""# };
        BASE64.encode_string(format!(r#"{{"sub":"{buyer}","exp":4102444800{scope}}}"#), &mut token);
        let signature = (self.sign)(token.as_bytes());
        token.push('.');
        BASE64.encode_string(signature, &mut token);
        token
    }
}
