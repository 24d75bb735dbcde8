//! `rehearse`: sends a crowd to a copy of a sale. The sale itself is only read.

use std::{num::NonZeroU32, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use clap::value_parser;
use serde_json::json;

use super::{
    Options, audit,
    crowd::{Crowd, Entrance, Wave},
    interruption,
    output::{Format, grouped},
    random_text,
    sale::stock_table,
    token,
};
use crate::{
    client::Public,
    model::{SaleId, SaleSpec, Timestamp},
};

/// Allows for a clock here that differs from the deployment's, and for the run's tail.
const MARGIN: Duration = Duration::from_secs(3600);

const EXAMPLES: &str = "\
Examples:
  doorbuster rehearse spring
      Orders go through the admin port, as a shop's back end sends them.
  doorbuster rehearse spring --public-url https://drop.shop.example --config prod.toml --buyers 50000 --rate 5000
      Buyers go through the public port and the room, with tokens signed by auth.buyer_secret.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The sale to copy
    sale: SaleId,
    /// How many buyers come
    #[arg(long, default_value_t = 2000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    buyers: u32,
    /// How many arrive each second, however fast they are served
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(1..=1_000_000))]
    rate: u32,
    /// Where buyers reach the public port; repeat it to spread them over replicas
    #[arg(long, value_name = "URL")]
    public_url: Vec<String>,
    /// The share of winners who never pay
    #[arg(long, default_value_t = 10, value_name = "PERCENT", value_parser = value_parser!(u8).range(..=100))]
    abandon: u8,
    /// The share of winners who pay after their deadline
    #[arg(long, default_value_t = 5, value_name = "PERCENT", value_parser = value_parser!(u8).range(..=100))]
    pay_late: u8,
    /// The copy's payment window, kept short so that the run can see orders expire
    #[arg(long, default_value = "5", value_name = "SECONDS")]
    payment_window_s: NonZeroU32,
    /// How long a buyer waits in line and retries before leaving
    #[arg(long, default_value_t = 60, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..=3600))]
    patience_s: u32,
    /// Decides what each buyer wants and does
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leave the copy in place, to look at in the console
    #[arg(long)]
    keep: bool,
}

pub(super) async fn run(arguments: Arguments, options: &Options, format: Format) -> Result<()> {
    ensure!(arguments.abandon + arguments.pay_late <= 100, "--abandon and --pay-late add up to more than 100");
    let admin = options.admin()?;
    let entrance = if arguments.public_url.is_empty() {
        eprintln!("With no --public-url, orders go through the admin port: no token, rate limit or room is tried.");
        Entrance::BackEnd
    } else {
        let doors = arguments.public_url.iter().map(|url| Public::new(url)).collect::<Result<_, _>>()?;
        Entrance::Public(doors, Box::new(token::signer(&options.settings()?)?))
    };
    let (original, _) = admin.sale(&arguments.sale).await?;
    let id: SaleId = format!("{:.40}-rehearsal-{}", arguments.sale, random_text::<4>()).parse()?;
    let interrupted = interruption()?;
    let copy = admin.put_sale(&id, &arguments.copy_of(original.sale.spec), None).await?.sale;
    let crowd = Crowd::new(admin.clone(), entrance, copy, arguments.patience(), arguments.seed);
    let outcome = tokio::select! {
        outcome = arguments.rehearse(crowd, &id, format) => outcome,
        () = interrupted => Err(anyhow!("interrupted")),
    };
    if arguments.keep {
        eprintln!("Kept {id}. Remove it with `doorbuster sale delete {id}`.");
        return outcome;
    }
    let left = || format!("the copy is still there; remove it with `doorbuster sale delete {id}`");
    match (outcome, admin.delete_sale(&id).await.with_context(left)) {
        (Err(error), Err(left)) => Err(error.context(left.to_string())),
        (outcome, deleted) => outcome.and(deleted),
    }
}

impl Arguments {
    fn patience(&self) -> Duration {
        Duration::from_secs(self.patience_s.into())
    }

    /// Open now, and leading nowhere: whoever finds the copy's storefront must not reach the real checkout.
    fn copy_of(&self, original: SaleSpec) -> SaleSpec {
        let arrivals = Duration::from_secs((self.buyers / self.rate).into());
        SaleSpec {
            starts_at: Timestamp::now() - MARGIN,
            ends_at: Timestamp::now() + arrivals + self.patience() + MARGIN,
            payment_window_s: self.payment_window_s,
            rehearsal: true,
            login_url: None,
            checkout_url: None,
            ..original
        }
    }

    async fn rehearse(&self, mut crowd: Crowd, id: &SaleId, format: Format) -> Result<()> {
        crowd.await_sale().await?;
        eprintln!("Sending {} buyers to {id}, {} a second.", grouped(self.buyers), grouped(self.rate));
        let wave = Wave { buyers: self.buyers, per_second: self.rate, abandon: self.abandon, pay_late: self.pay_late };
        let answers = crowd.send(wave).await?;
        if answers.was_rate_limited() {
            eprintln!("Some were rate limited. This crowd has one address, to which limits.per_address_rps applies.");
        }
        eprintln!("Waiting for the last payments and deadlines.");
        let (payments, stock, audit) = crowd.finish().await?;
        format.show(
            &json!({"sale": id, "purchases": answers, "payments": payments, "stock": stock, "audit": audit}),
            format_args!("\n{answers}\n\n{payments}\n\n{}\n\n{}", stock_table(&stock), audit::describe(&audit)),
        )?;
        audit::verdict(&audit)
    }
}
