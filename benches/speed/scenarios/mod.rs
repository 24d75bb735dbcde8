//! Every scenario, in the order in which a full run takes them.

mod alternatives;
mod headline;
mod inputs;
mod large;
mod latency;
mod orders;
mod reads;
mod recovery;
mod rush;

use anyhow::{Result, ensure};

use crate::{bench::Bench, report::Report};

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Headline,
    Usual,
    /// Too long for the full run.
    ByName,
}

type Run = fn(&Bench, &mut Report) -> Result<()>;

pub struct Scenario {
    pub name: &'static str,
    pub title: &'static str,
    pub group: Group,
    pub run: Run,
}

const fn scenario(group: Group, name: &'static str, title: &'static str, run: Run) -> Scenario {
    Scenario { name, title, group, run }
}

pub const ALL: &[Scenario] = {
    use Group::{ByName, Headline, Usual};
    &[
        scenario(Headline, "durable", "Orders committed in MySQL", headline::durable),
        scenario(Headline, "accepted", "Orders accepted into the queue", headline::accepted),
        scenario(Headline, "sold-out", "Sold-out answers", headline::sold_out),
        scenario(Usual, "restock", "A restock reaches three replicas", latency::restock),
        scenario(Usual, "lone", "A lone purchase", latency::lone),
        scenario(Usual, "spike", "100,000 buyers in 3 s for 500 units", latency::spike),
        scenario(Usual, "payments", "Payment notices", orders::payments),
        scenario(Usual, "expiry", "100,000 orders expire at once", orders::expiry),
        scenario(Usual, "reads", "Pages and room polls", reads::pages),
        scenario(Usual, "large", "A sale of 1,000,000 orders", large::sale),
        scenario(Usual, "lock", "A distributed lock with DECR", alternatives::lock),
        scenario(Usual, "split", "Stock split 4 × 200", alternatives::split),
        scenario(Usual, "recovery", "A dead keeper, an empty Redis, an outside edit", recovery::faults),
        scenario(Usual, "room", "Joining and opening a room", reads::room),
        scenario(Usual, "guards", "The entrance's guards", inputs::guards),
        scenario(Usual, "tokens", "Tokens signed with public keys", inputs::tokens),
        scenario(Usual, "growth", "More items, sales and replicas", inputs::growth),
        scenario(Usual, "inputs", "Other inputs and surroundings", inputs::untuned),
        scenario(ByName, "redis-outage", "Ten minutes without Redis (only by name)", recovery::redis_outage),
        scenario(ByName, "mysql-outage", "Ten minutes without MySQL (only by name)", recovery::mysql_outage),
    ]
};

pub fn choose(names: &[String]) -> Result<Vec<&'static Scenario>> {
    if names.is_empty() {
        return Ok(ALL.iter().filter(|scenario| scenario.group != Group::ByName).collect());
    }
    let mut chosen = Vec::new();
    for name in names {
        let before = chosen.len();
        chosen.extend(ALL.iter().filter(|one| one.name == name || name == "headline" && one.group == Group::Headline));
        ensure!(chosen.len() > before, "there is no scenario '{name}'; --list names them");
    }
    Ok(chosen)
}
