//! The baselines that speak HTTP, each a child process with one worker and new Redis servers of its own, which have
//! the same settings as Doorbuster's. They get the very requests that Doorbuster gets.

mod flows;
pub mod sql;

use std::{net::SocketAddr, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use doorbuster::sandbox::{Port, Process, Redis, Scratch};

pub use flows::{Flow, serve};

use crate::{
    bench::{Bench, wait},
    crowd::Requests,
    load::{Generator, WARM_UP},
    meter::Meter,
    report::Sample,
};

const NEEDS_NGINX: &str = "the gate needs nginx with Lua (Debian: nginx libnginx-mod-http-lua lua-nginx-redis)";

#[derive(Clone, Copy)]
pub enum Kind {
    Gate,
    Actix(Flow),
}

pub struct Baseline {
    // Fields drop in order: the process goes before its stores, port and files.
    process: Process,
    /// The servers that hold stock.
    nodes: Vec<Redis>,
    lock: Option<Redis>,
    port: Port,
    _scratch: Scratch,
}

impl Baseline {
    pub fn start(bench: &Bench, kind: Kind, stock: usize) -> Result<Self> {
        let (port, scratch) = (Port::claim()?, Scratch::new()?);
        let (nodes, locks) = match kind {
            Kind::Actix(Flow::Bare) => (0, false),
            Kind::Gate | Kind::Actix(Flow::Textbook) => (1, false),
            Kind::Actix(Flow::Lock { .. }) => (1, true),
            Kind::Actix(Flow::Split) => (4, false),
        };
        let share = stock.checked_div(nodes).unwrap_or(0).to_string();
        let nodes = (0..nodes).map(|_| bench.new_redis()).collect::<Result<Vec<_>>>()?;
        nodes.iter().try_for_each(|node| wait(node.command(&["SET", "stock", &share])).map(drop))?;
        let lock = locks.then(|| bench.new_redis()).transpose()?;
        let command = match kind {
            Kind::Gate => nginx(&scratch, port.address(), &nodes[0])?,
            Kind::Actix(flow) => {
                let plan = flows::Plan {
                    flow,
                    listen: port.address(),
                    redis: nodes.iter().chain(&lock).map(Redis::url).collect(),
                };
                let mut command = Command::new(std::env::current_exe()?);
                command.arg("--serve").arg(serde_json::to_string(&plan)?);
                command
            }
        };
        let process = Process::spawn(command, scratch.path().join("log"))?;
        wait(process.await_port(port.number()))?;
        Ok(Self { process, nodes, lock, port, _scratch: scratch })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn meter(&self) -> Meter {
        let redis = self.nodes.iter().chain(&self.lock).map(|redis| redis.process().pid()).collect();
        Meter { servers: vec![self.process.pid()], redis, mysql: Vec::new() }
    }

    /// The units still in Redis. Fails unless the queues hold exactly the orders that were `granted`.
    pub fn close(&self, granted: usize) -> Result<usize> {
        let (mut queued, mut left) = (0, 0);
        for node in &self.nodes {
            queued += wait(node.command(&["XLEN", "queue"]))?.as_u64().context("XLEN gave no number")? as usize;
            let stock = wait(node.command(&["GET", "stock"]))?;
            left += stock.as_str().context("the stock is gone")?.parse::<isize>()?.max(0) as usize;
        }
        ensure!(self.nodes.is_empty() || queued == granted, "{queued} orders are queued, but {granted} were granted");
        Ok(left)
    }
}

/// One round over 256 connections, counting the answers that have the `wanted` status.
pub fn round<'a>(
    bench: &Bench,
    (kind, stock): (Kind, usize),
    wanted: u16,
    mut requests: impl Iterator<Item = &'a [u8]>,
) -> Result<Sample> {
    let baseline = Baseline::start(bench, kind, stock)?;
    let mut generator = Generator::connect(&[baseline.address()], 256)?;
    let warm = generator.send_all(requests.by_ref().take(WARM_UP))?;
    let (sample, outcome) = baseline.meter().rate(&[wanted], || generator.flood(requests, bench.round()))?;
    baseline.close(warm.count(&[202]) + outcome.count(&[202]))?;
    Ok(sample)
}

pub fn bare(bench: &Bench, requests: &Requests) -> Result<Sample> {
    round(bench, (Kind::Actix(Flow::Bare), 0), 200, requests.iter().cycle())
}

fn nginx(scratch: &Scratch, address: SocketAddr, redis: &Redis) -> Result<Command> {
    let program = which::which("nginx").or_else(|_| which::which("/usr/sbin/nginx")).context(NEEDS_NGINX)?;
    let build = String::from_utf8(Command::new(&program).arg("-V").output()?.stderr)?;
    let modules = build.split_whitespace().find_map(|flag| flag.strip_prefix("--modules-path="));
    let modules =
        modules.filter(|path| Path::new(path).join("ngx_http_lua_module.so").exists()).context(NEEDS_NGINX)?;
    let sha = wait(redis.command(&["SCRIPT", "LOAD", flows::DEDUCT]))?;
    scratch.write("gate.lua", include_str!("gate.lua"))?;
    let settings = include_str!("nginx.conf")
        .replace("@MODULES@", modules)
        .replace("@DIRECTORY@", &scratch.path().to_string_lossy())
        .replace("@ADDRESS@", &address.to_string())
        .replace("@REDIS_PORT@", &redis.port().to_string())
        .replace("@SCRIPT_SHA@", sha.as_str().context("SCRIPT LOAD gave no hash")?);
    let mut command = Command::new(program);
    command.arg("-p").arg(scratch.path()).arg("-c").arg(scratch.write("nginx.conf", settings)?);
    Ok(command)
}
