//! Short signed texts that only one buyer can use: what passes and tickets are made of.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::hmac;
use smallvec::SmallVec;
use subtle::ConstantTimeEq;

use crate::model::BuyerId;

const TAG_BYTES: usize = 16;
/// Room for a few numbers, an item id and the tag.
const MAX_BYTES: usize = 128;

pub type Contents = SmallVec<[u8; MAX_BYTES]>;

/// What a signature is for. One made for one purpose is worthless for another.
#[derive(Clone, Copy)]
pub enum Purpose {
    Pass = 1,
    Ticket = 2,
    Alias = 3,
    Shuffle = 4,
}

/// One sale's secret. Each sale has its own, which is what binds passes and tickets to it.
#[derive(Clone)]
pub struct Seal(hmac::Key);

impl Seal {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    /// `contents` and their signature, as text that is safe in a URL or a header.
    pub fn close(&self, purpose: Purpose, buyer: &BuyerId, mut contents: Contents) -> String {
        contents.extend_from_slice(&self.tag(purpose, buyer, &contents));
        BASE64.encode(contents)
    }

    /// The contents of `text`, if it was closed with this secret, for this purpose and this buyer.
    pub fn open(&self, purpose: Purpose, buyer: &BuyerId, text: &[u8]) -> Option<Contents> {
        let mut bytes = [0; MAX_BYTES];
        let length = BASE64.decode_slice(text, &mut bytes).ok()?;
        let (contents, tag) = bytes[..length].split_last_chunk::<TAG_BYTES>()?;
        bool::from(tag.ct_eq(&self.tag(purpose, buyer, contents))).then(|| Contents::from_slice(contents))
    }

    /// A number that `name` always gives, and that nobody without the secret can foresee.
    pub fn derive(&self, purpose: Purpose, name: &str) -> u64 {
        u128::from_le_bytes(self.tag(purpose, name, &[])) as u64
    }

    fn tag(&self, purpose: Purpose, name: &str, contents: &[u8]) -> [u8; TAG_BYTES] {
        // No id is over 255 bytes. Its length keeps the end of an id from passing for the start of the contents.
        let mut message = SmallVec::<[u8; 256]>::from_slice(&[purpose as u8, name.len() as u8]);
        message.extend_from_slice(name.as_bytes());
        message.extend_from_slice(contents);
        let mut tag = [0; TAG_BYTES];
        tag.copy_from_slice(&hmac::sign(&self.0, &message).as_ref()[..TAG_BYTES]);
        tag
    }
}
