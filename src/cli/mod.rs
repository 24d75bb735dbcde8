//! The command line: its grammar, and which file runs each command.

mod audit;
mod block;
mod crowd;
mod demo;
mod doctor;
mod orders;
mod output;
mod rehearse;
mod sale;
mod serve;
mod token;

use std::{io, num::NonZero, path::PathBuf, process::ExitCode, thread};

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use output::Format;
use secrecy::SecretString;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    client::{self, Admin},
    config::{Role, Settings},
    http,
    model::{Code, SaleId},
};

const EXAMPLES: &str = "\
Examples:
  doorbuster demo                           See it work, with nothing to set up
  doorbuster doctor --config prod.toml      Check the settings and both stores
  doorbuster serve --config prod.toml       Run one replica
  doorbuster sale apply spring.toml         Create or change a sale
  doorbuster rehearse spring --rate 500     Try a copy of it with a crowd

Exit status: 0 on success, 1 on failure or when a check does not hold, 2 on wrong usage.";

/// Sells scarce stock to a crowd: exactly, across replicas, on Redis and MySQL
#[derive(Parser)]
#[command(name = "doorbuster", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
struct Options {
    /// A settings file; DOORBUSTER_<SECTION>__<KEY> variables override it
    #[arg(long, global = true, value_name = "FILE", env = "DOORBUSTER_CONFIG")]
    config: Option<PathBuf>,
    /// The admin port, for the commands that manage sales
    #[arg(
        long,
        global = true,
        env = "DOORBUSTER_URL",
        default_value = "http://127.0.0.1:8081",
        hide_env_values = true
    )]
    url: String,
    /// A key for the admin port; prefer the variable, which other users of the machine cannot see
    #[arg(long, global = true, env = "DOORBUSTER_KEY", hide_env_values = true)]
    key: Option<SecretString>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Start private stores and replicas, and watch a crowd buy exactly the stock
    Demo(demo::Arguments),
    /// Run one replica until SIGTERM or Ctrl-C
    Serve {
        #[arg(long, value_enum, default_value = "all")]
        role: Role,
    },
    /// Bring MySQL's tables up to date and exit; `serve` does this too
    Migrate,
    /// Check the settings and both stores, and say how to mend each finding
    Doctor {
        /// The largest number of replicas that run at once, to check MySQL's connection limits against
        #[arg(long, default_value = "5")]
        replicas: NonZero<u32>,
    },
    /// Create, change, read, pause and restock sales
    #[command(subcommand)]
    Sale(sale::Command),
    /// Export a sale's orders
    #[command(subcommand)]
    Orders(orders::Command),
    /// Keep an address, a range or a buyer out of every sale
    #[command(subcommand)]
    Block(block::Command),
    /// Recount a sale from its orders; fails if the stores have drifted apart
    Audit { sale: SaleId },
    /// Send a crowd to a copy of a sale on a real deployment
    Rehearse(rehearse::Arguments),
    /// Sign a buyer's token with auth.buyer_secret, for trying things
    Token(token::Arguments),
    /// Print the OpenAPI document of both ports
    Openapi,
}

/// Runs the command that this process's arguments name.
pub fn run() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    // A replica's buyers are served by threads of their own, which need the other cores.
    let threads = (thread::available_parallelism().map_or(1, NonZero::get) / 2).max(1);
    let outcome = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .enable_all()
        .build()
        .context("cannot start threads")
        .and_then(|runtime| runtime.block_on(command.run(&options)));
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report(&error);
            ExitCode::FAILURE
        }
    }
}

impl Command {
    async fn run(self, options: &Options) -> Result<()> {
        let format = if options.json { Format::Json } else { Format::Text };
        match self {
            Self::Demo(arguments) => demo::run(arguments, format).await,
            Self::Serve { role } => serve::serve(options.settings()?, role).await,
            Self::Migrate => serve::migrate(&options.settings()?, format).await,
            Self::Doctor { replicas } => doctor::run(options.config.as_deref(), replicas.get(), format).await,
            Self::Sale(command) => command.run(options, format).await,
            Self::Orders(command) => command.run(&options.admin()?, format).await,
            Self::Block(command) => command.run(&options.admin()?, format).await,
            Self::Audit { sale } => audit::run(&options.admin()?, &sale, format).await,
            Self::Rehearse(arguments) => rehearse::run(arguments, options, format).await,
            Self::Token(arguments) => token::run(arguments, &options.settings()?, format),
            Self::Openapi => Ok(Format::Json.show(&http::openapi_document(), "")?),
        }
    }
}

impl Options {
    fn settings(&self) -> Result<Settings> {
        Ok(Settings::load(self.config.as_deref())?)
    }

    fn admin(&self) -> Result<Admin> {
        let key = self.key.clone().context("no key for the admin port: set DOORBUSTER_KEY, or give --key")?;
        Ok(Admin::new(&self.url, key)?)
    }
}

fn report(error: &anyhow::Error) {
    // Whoever closed the pipe, as `head` does, has read enough and wants no message.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return;
    }
    eprintln!("error: {error:#}");
    match error.downcast_ref::<client::Error>() {
        Some(client::Error::Refused { code: Code::Unauthenticated | Code::Forbidden, .. }) => {
            eprintln!(
                "DOORBUSTER_KEY or --key must be the deployment's auth.admin_key, or auth.read_key to only read."
            );
        }
        Some(client::Error::Unanswered { .. } | client::Error::Foreign { .. })
        | Some(client::Error::Refused { code: Code::NotFound, .. }) => {
            eprintln!("DOORBUSTER_URL or --url must be the admin port (http.admin_listen) of a running replica.");
        }
        _ => {}
    }
}

/// Starts listening at once, and completes at Ctrl-C or SIGTERM.
fn interruption() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Random hexadecimal text with this many bytes of entropy.
fn random_text<const BYTES: usize>() -> String {
    hex::encode(rand::random::<[u8; BYTES]>())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_grammar_is_consistent() {
        super::Cli::command().debug_assert();
    }
}
