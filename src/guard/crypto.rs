//! The `jsonwebtoken` crypto provider, backed by ring. It verifies every supported algorithm and signs HS256.

use jsonwebtoken::{
    Algorithm, DecodingKey, DecodingKeyKind, EncodingKey,
    crypto::{CryptoProvider, JwtSigner, JwtVerifier, KeyUtils},
    errors::{ErrorKind, Result},
    signature::{Error as SignatureError, Signer, Verifier},
};
use ring::{
    hmac,
    signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm},
};

static PROVIDER: CryptoProvider = CryptoProvider {
    signer_factory: create_signer,
    verifier_factory: create_verifier,
    // Only needed to export JWKs and to compute thumbprints.
    key_utils: KeyUtils::new_unimplemented(),
};

/// Must precede any signing or verification, which panics without a provider. Idempotent.
pub fn install_provider() {
    let _ = PROVIDER.install_default();
}

fn create_signer(algorithm: &Algorithm, key: &EncodingKey) -> Result<Box<dyn JwtSigner>> {
    match algorithm {
        Algorithm::HS256 => Ok(Box::new(Hs256Key::new(key.as_bytes()))),
        _ => Err(ErrorKind::UnsupportedAlgorithm.into()),
    }
}

fn create_verifier(&algorithm: &Algorithm, key: &DecodingKey) -> Result<Box<dyn JwtVerifier>> {
    // `jsonwebtoken::crypto::verify` does not check this, and a public key must never serve as an HMAC secret.
    if algorithm.family() != key.family() {
        return Err(ErrorKind::InvalidAlgorithm.into());
    }
    let material = match key.kind() {
        DecodingKeyKind::SecretOrDer(secret) if algorithm == Algorithm::HS256 => {
            return Ok(Box::new(Hs256Key::new(secret)));
        }
        DecodingKeyKind::RsaModulusExponent { n, e } => {
            let components = RsaPublicKeyComponents { n: trim_leading_zeros(n), e: trim_leading_zeros(e) };
            KeyMaterial::Rsa(get_rsa_parameters(algorithm)?, components)
        }
        DecodingKeyKind::SecretOrDer(point) => {
            KeyMaterial::Point(UnparsedPublicKey::new(get_curve_algorithm(algorithm)?, point.clone()))
        }
    };
    Ok(Box::new(PublicKeyVerifier { algorithm, material }))
}

fn get_rsa_parameters(algorithm: Algorithm) -> Result<&'static RsaParameters> {
    match algorithm {
        Algorithm::RS256 => Ok(&signature::RSA_PKCS1_2048_8192_SHA256),
        Algorithm::RS384 => Ok(&signature::RSA_PKCS1_2048_8192_SHA384),
        Algorithm::RS512 => Ok(&signature::RSA_PKCS1_2048_8192_SHA512),
        Algorithm::PS256 => Ok(&signature::RSA_PSS_2048_8192_SHA256),
        Algorithm::PS384 => Ok(&signature::RSA_PSS_2048_8192_SHA384),
        Algorithm::PS512 => Ok(&signature::RSA_PSS_2048_8192_SHA512),
        _ => Err(ErrorKind::UnsupportedAlgorithm.into()),
    }
}

fn get_curve_algorithm(algorithm: Algorithm) -> Result<&'static dyn VerificationAlgorithm> {
    match algorithm {
        Algorithm::ES256 => Ok(&signature::ECDSA_P256_SHA256_FIXED),
        Algorithm::ES384 => Ok(&signature::ECDSA_P384_SHA384_FIXED),
        Algorithm::EdDSA => Ok(&signature::ED25519),
        _ => Err(ErrorKind::UnsupportedAlgorithm.into()),
    }
}

/// Some identity providers encode the modulus as a signed integer, with a leading zero that ring rejects.
fn trim_leading_zeros(integer: &[u8]) -> Vec<u8> {
    integer[integer.iter().take_while(|&&byte| byte == 0).count()..].to_vec()
}

pub struct Hs256Key(hmac::Key);

impl Hs256Key {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }
}

impl Signer<Vec<u8>> for Hs256Key {
    fn try_sign(&self, message: &[u8]) -> std::result::Result<Vec<u8>, SignatureError> {
        Ok(hmac::sign(&self.0, message).as_ref().to_vec())
    }
}

impl JwtSigner for Hs256Key {
    fn algorithm(&self) -> Algorithm {
        Algorithm::HS256
    }
}

impl Verifier<Vec<u8>> for Hs256Key {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> std::result::Result<(), SignatureError> {
        hmac::verify(&self.0, message, signature).map_err(|_| SignatureError::new())
    }
}

impl JwtVerifier for Hs256Key {
    fn algorithm(&self) -> Algorithm {
        Algorithm::HS256
    }
}

struct PublicKeyVerifier {
    algorithm: Algorithm,
    material: KeyMaterial,
}

enum KeyMaterial {
    Rsa(&'static RsaParameters, RsaPublicKeyComponents<Vec<u8>>),
    Point(UnparsedPublicKey<Vec<u8>>),
}

impl Verifier<Vec<u8>> for PublicKeyVerifier {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> std::result::Result<(), SignatureError> {
        match &self.material {
            KeyMaterial::Rsa(parameters, key) => key.verify(parameters, message, signature),
            KeyMaterial::Point(key) => key.verify(message, signature),
        }
        .map_err(|_| SignatureError::new())
    }
}

impl JwtVerifier for PublicKeyVerifier {
    fn algorithm(&self) -> Algorithm {
        self.algorithm
    }
}
