//! Running a script: MessagePack in, MessagePack out, and one translation of errors.

use fred::{
    prelude::{Error, Value},
    types::scripts::Script,
};
use serde::{Serialize, de::DeserializeOwned};

use super::{Redis, link::code, topology::slot_of};
use crate::model::Unavailable;

/// The script `lua/<name>.lua` behind its flags and the prelude. A full Redis refuses a script whole unless it has
/// `allow-oom`, which those that drain or free must have.
macro_rules! script {
    ($name:literal, $flags:literal) => {{
        static SCRIPT: std::sync::LazyLock<fred::types::scripts::Script> = std::sync::LazyLock::new(|| {
            fred::types::scripts::Script::from_lua(concat!(
                "#!lua flags=",
                $flags,
                "\n",
                include_str!("lua/prelude.lua"),
                include_str!(concat!("lua/", $name, ".lua"))
            ))
        });
        &*SCRIPT
    }};
}
pub(super) use script;

pub fn pack(call: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(call).expect("a call has only plain fields")
}

/// Appends a list of byte strings, each of which `write` makes. They are marked as text, since Redis's MessagePack
/// knows no binary type.
pub fn pack_list<T>(buffer: &mut Vec<u8>, list: impl ExactSizeIterator<Item = T>, write: impl Fn(&mut Vec<u8>, T)) {
    let mut part = Vec::with_capacity(128);
    let _ = rmp::encode::write_array_len(buffer, list.len() as u32);
    for element in list {
        part.clear();
        write(&mut part, element);
        let _ = rmp::encode::write_str_len(buffer, part.len() as u32);
        buffer.extend_from_slice(&part);
    }
}

/// Takes what `pack_list` wrote off the front.
pub fn unpack_list<'a>(bytes: &mut &'a [u8]) -> Option<Vec<&'a [u8]>> {
    let count = rmp::decode::read_array_len(bytes).ok()?;
    let element = |_| {
        let length = rmp::decode::read_str_len(bytes).ok()?;
        bytes.split_off(..length as usize)
    };
    (0..count).map(element).collect()
}

impl Redis {
    pub(super) async fn run<T: DeserializeOwned>(
        &self,
        script: &Script,
        keys: Vec<String>,
        args: impl IntoIterator<Item = Vec<u8>>,
    ) -> Result<T, Unavailable> {
        let args = args.into_iter().map(|arg| Value::Bytes(arg.into())).collect();
        let reply = Box::pin(self.evaluate(script, keys, args)).await.map_err(|error| {
            if code(&error) == "OOM" {
                self.0.memory.failed(&error);
            } else if matches!(code(&error), "ERR" | "NOPERM" | "WRONGTYPE") {
                tracing::error!(%error, "Redis refused a script");
            }
            Unavailable::Redis
        })?;
        rmp_serde::from_slice(reply.as_bytes().unwrap_or_default()).map_err(|error| {
            tracing::error!(%error, "a script's reply could not be read");
            Unavailable::Unreadable
        })
    }

    pub(super) async fn evaluate(&self, script: &Script, keys: Vec<String>, args: Vec<Value>) -> Result<Value, Error> {
        let (topology, slot) = (&self.0.topology, slot_of(&keys[0]));
        let mut words = vec![script.sha1().clone().into(), (keys.len() as i64).into()];
        words.extend(keys.into_iter().map(Value::from).chain(args));
        match topology.send(slot, "EVALSHA", &words).await {
            // EVAL also caches the script.
            Err(error) if code(&error) == "NOSCRIPT" => {
                words[0] = script.lua().cloned().unwrap_or_default().into();
                topology.send(slot, "EVAL", &words).await
            }
            reply => reply,
        }
    }
}
