//! Asks sentinels, or a cluster's nodes, which server is the primary for which slots.
//!
//! An answer may be out of date. That costs at worst a redirection or a rebuild, since MySQL decides.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use fred::error::{Error, ErrorKind};
use fred::types::{Value, config::Server};
use futures_util::future::join_all;

use super::dialer::Dialer;
use super::link::Link;

pub const ALL_SLOTS: RangeInclusive<u16> = 0..=16_383;

pub type Primaries = Vec<(RangeInclusive<u16>, Server)>;

pub enum Discovery {
    Sentinel { sentinels: Vec<Link>, service: String },
    Cluster { seeds: Vec<Server>, members: VecDeque<Link> },
}

impl Discovery {
    pub async fn ask(&mut self, dialer: &Dialer) -> Result<Primaries, Error> {
        match self {
            Self::Sentinel { sentinels, service } => ask_sentinels(sentinels, service).await,
            Self::Cluster { seeds, members } => ask_cluster(seeds, members, dialer).await,
        }
    }
}

/// A sentinel that missed a failover still names the old primary, so all are asked and the highest epoch wins.
async fn ask_sentinels(sentinels: &[Link], service: &str) -> Result<Primaries, Error> {
    let ask = async |sentinel: &Link| {
        let about = |question: &'static str| vec![question.into(), service.into()];
        // The epoch first: the address that follows is then at least as new.
        let fields: Vec<String> = sentinel.send("SENTINEL", about("MASTER")).await?.convert()?;
        let epoch = fields.as_chunks().0.iter().find(|[name, _]| name == "config-epoch");
        let epoch: u64 = epoch.ok_or_else(unreadable)?[1].parse()?;
        let (host, port): (String, u16) =
            sentinel.send("SENTINEL", about("GET-MASTER-ADDR-BY-NAME")).await?.convert()?;
        Ok((epoch, Server::new(host, port)))
    };
    let answers = join_all(sentinels.iter().map(ask)).await;
    let best = sentinels.iter().zip(answers).max_by_key(|(_, answer)| answer.as_ref().ok().map(|(epoch, _)| *epoch));
    let (sentinel, answer) = best.ok_or_else(unreadable)?;
    Ok(vec![(ALL_SLOTS, answer.map_err(|error| sentinel.blame(&error))?.1)])
}

/// Members take turns, so that none whose view is stuck is believed for long. The seeds stay members for good:
/// their names may come to mean new addresses.
async fn ask_cluster(seeds: &[Server], members: &mut VecDeque<Link>, dialer: &Dialer) -> Result<Primaries, Error> {
    let mut failure = unreadable();
    for _ in 0..members.len() {
        members.rotate_left(1);
        let member = &members[0];
        let answer = member.send("CLUSTER", vec!["SLOTS".into()]).await;
        match answer.and_then(|answer| read_slots(answer, &member.server)) {
            Ok((primaries, mut known)) => {
                known.extend_from_slice(seeds);
                members.retain(|member| known.contains(&member.server));
                for server in known {
                    if !members.iter().any(|member| member.server == server) {
                        members.push_back(dialer.link(&server));
                    }
                }
                return Ok(primaries);
            }
            Err(error) => failure = member.blame(&error),
        }
    }
    Err(failure)
}

/// The primaries, and every node named. Each range is its first and last slot, its primary, and then its replicas.
fn read_slots(answer: Value, asked: &Server) -> Result<(Primaries, Vec<Server>), Error> {
    let (mut primaries, mut known) = (Vec::new(), Vec::new());
    for range in answer.into_array() {
        let [first, last, nodes @ ..] = &range.into_array()[..] else { return Err(unreadable()) };
        let nodes = nodes.iter().map(|node| match &node.clone().into_array()[..] {
            [host, port, ..] => Ok(announced(&host.as_str().unwrap_or_default(), port.clone().convert()?, asked)),
            _ => Err(unreadable()),
        });
        let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
        let slots = first.clone().convert()?..=last.clone().convert()?;
        primaries.push((slots, nodes.first().ok_or_else(unreadable)?.clone()));
        known.extend(nodes);
    }
    if primaries.is_empty() {
        return Err(Error::new(ErrorKind::Cluster, "it knows of no node that holds a slot"));
    }
    Ok((primaries, known))
}

/// A node that announces no host means the one at which `asked` was reached.
pub fn announced(host: &str, port: u16, asked: &Server) -> Server {
    Server::new(if host.is_empty() { &asked.host } else { host }, port)
}

fn unreadable() -> Error {
    Error::new(ErrorKind::Protocol, "its answer about the primaries cannot be read")
}
