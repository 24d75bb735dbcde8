//! One run: its options, its MySQL server, and the rule by which rivals take turns.

use std::{
    fmt, fs,
    path::PathBuf,
    sync::{
        LazyLock,
        mpsc::{RecvTimeoutError, channel},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use clap::Parser;
use doorbuster::sandbox::{Mysql, Redis, Servers};
use mysql_async::{Conn, Opts, OptsBuilder, prelude::Queryable};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};

use crate::report::{Report, Sample};

const PATIENCE: Duration = Duration::from_secs(120);
/// How long a slow measurement is worth repeating.
const REPEAT_FOR: Duration = Duration::from_secs(8);

/// Runs Doorbuster beside its baselines and prints Markdown tables
#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
pub struct Options {
    /// Names from --list, or "headline" for the first three. By default, all but the outages
    pub scenarios: Vec<String>,
    /// List the scenarios
    #[arg(long)]
    pub list: bool,
    /// Turns for each side of a comparison
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// The length of a timed round
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    pub seconds: f64,
    /// Multiplies the sizes of crowds, sales and outages. The targets are meant for 1
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    pub scale: f64,
    /// Of the runs that take turns, only those whose name contains this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub only: String,
    /// The executable to measure
    #[arg(long, env = "BENCH_PRODUCT", default_value = env!("CARGO_BIN_EXE_doorbuster"), hide_default_value = true)]
    pub product: PathBuf,
    /// Where to write the chart of the headline scenarios
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/benchmarks.svg"), hide_default_value = true)]
    pub chart: PathBuf,
    /// Record the replicas and stores with `perf` during each round of purchases; the last round's record stays
    #[arg(long, value_name = "FILE")]
    pub perf: Option<PathBuf>,
    /// Be a baseline's server, as a child of the run
    #[arg(long, hide = true)]
    pub serve: Option<String>,
    /// Cargo passes this
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn positive(text: &str) -> Result<f64> {
    let number: f64 = text.parse()?;
    ensure!(number > 0.0 && number <= 3600.0, "must be above 0 and at most 3600");
    Ok(number)
}

/// A row's name, and one round of it.
pub type Rival<'a> = (&'a str, &'a dyn Fn() -> Result<Sample>);

pub struct Bench {
    pub options: Options,
    pub servers: Servers,
    pub mysql: Mysql,
}

impl Bench {
    pub fn start(options: Options) -> Result<Self> {
        ensure!(cfg!(target_os = "linux"), "the benchmarks read Linux's /proc");
        ensure!(options.product.is_file(), "--product: there is no file {}", options.product.display());
        // Children inherit this. Both ends of 10,000 connections need it.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        let servers = Servers::find_or_install()?;
        let mysql = wait(Mysql::start(&servers))?;
        Ok(Self { options, servers, mysql })
    }

    pub fn round(&self) -> Duration {
        Duration::from_secs_f64(self.options.seconds)
    }

    pub fn scaled(&self, count: usize) -> usize {
        (count as f64 * self.options.scale).ceil() as usize
    }

    /// Enough requests for a round at this rate. A faster server ends its round early.
    pub fn supply(&self, per_s: usize) -> usize {
        self.scaled((per_s as f64 * self.options.seconds).ceil() as usize)
    }

    /// Gives each rival one turn a round. One that fails is reported and drops out.
    pub fn alternate(&self, report: &mut Report, rivals: &[Rival]) {
        let mut rivals: Vec<_> = rivals.iter().filter(|(name, _)| name.contains(&self.options.only)).collect();
        for _ in 0..self.options.rounds {
            rivals.retain(|(name, round)| {
                round().map(|sample| report.add(name, sample)).map_err(|error| report.fail(name, &error)).is_ok()
            });
        }
    }

    /// The usual rounds, or fewer if they are slow. The table says how many there were.
    pub fn repeat(&self, mut round: impl FnMut() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        let worthwhile = |done: &u32| *done == 0 || start.elapsed() < REPEAT_FOR.mul_f64(self.options.seconds);
        (0..self.options.rounds).take_while(worthwhile).try_for_each(|_| round())
    }

    pub fn new_redis(&self) -> Result<Redis> {
        wait(Redis::start(&self.servers))
    }

    pub fn sql(&self) -> Result<Conn> {
        Ok(wait(Conn::new(OptsBuilder::from_opts(Opts::from_url(&self.mysql.url())?).prefer_socket(false)))?)
    }

    /// So that no round inherits another's rows.
    pub fn empty_database(&self) -> Result<()> {
        Ok(wait(self.sql()?.query_drop("DROP DATABASE doorbuster; CREATE DATABASE doorbuster"))?)
    }

    pub fn count(&self, table: &str) -> Result<usize> {
        Ok(wait(self.sql()?.query_first(format!("SELECT COUNT(*) FROM {table}")))?.unwrap_or(0))
    }
}

impl fmt::Display for Bench {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let (model, cores) =
            (model.map_or("", |(_, name)| name), thread::available_parallelism().map_or(1, usize::from));
        let Options { rounds, seconds, scale, .. } = &self.options;
        write!(out, "{cores} cores {model}; {}; {rounds} rounds of {seconds} s at scale {scale}.", self.servers)
    }
}

/// Runs a future on the calling thread, so that no baseline pays for a hand-over between threads.
pub fn wait<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().expect("the runtime starts"));
    RUNTIME.block_on(future)
}

/// Asks until the answer is yes, and says how long that took. The pauses grow with the wait, and add 2% to it at most.
pub fn until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<Duration> {
    let start = Instant::now();
    while !holds()? {
        if start.elapsed() > PATIENCE {
            bail!("waited {PATIENCE:?} for {what}");
        }
        thread::sleep(start.elapsed() / 50);
    }
    Ok(start.elapsed())
}

pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|_| start.elapsed())
}

/// Repeats `step` on another thread, with a pause after each, for as long as `work` runs.
pub fn beside<T>(
    pause: Duration,
    mut step: impl FnMut() -> Result<()> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    thread::scope(|scope| {
        let (running, stopped) = channel::<()>();
        let side = scope.spawn(move || {
            step()?;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                step()?;
            }
            anyhow::Ok(())
        });
        let result = work();
        drop(running);
        side.join().expect("the step does not panic").and(result)
    })
}
